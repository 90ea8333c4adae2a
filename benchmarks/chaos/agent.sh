# A flaky agent that keeps its own ledger in the folder $1. $2 is the lease, in whole seconds.
# One line of its prompt is "plan", a name, then a step for each attempt.
while read -r word name steps && [[ $word != plan ]]; do :; done
read -ra steps <<<"$steps"
step=${steps[JOB_ATTEMPT - 1]:-${steps[-1]}}
note() { echo "$1 $name $JOB_ATTEMPT $$ $EPOCHREALTIME" >>"$folder/ledger"; }
fail() { note fail; echo "$1" >&2; exit 1; }
folder=$1
lease=$2

note start
if [[ $JOB_BACKEND == first && -e $HOME/logged-out ]]; then
  : >"$HOME/noticed"
  fail '401 Unauthorized: invalid API key'
fi
# The kernel keeps this lock until the run's last process is gone.
exec 9>"$folder/locks/$name"
flock -n 9 || note overlap

if [[ $step == detach ]]; then
  # A child that leaves the session, drops its environment, ignores SIGTERM, and reports if it outlives the agent.
  setsid env -i PATH="$PATH" bash -c "trap '' TERM; while kill -0 $$; do sleep 0.2; done; sleep 4 &&
    echo orphan $name $JOB_ATTEMPT $$ $EPOCHREALTIME >>'$folder/ledger'" </dev/null >/dev/null 2>&1 &
  sleep 0.3
fi

case $step in
  crash) kill -KILL $$ ;;
  overloaded) fail 'API Error: 529 Overloaded' ;;
  quota) fail 'You have hit your usage limit.' ;;
  refuse) fail 'Output blocked by content filtering policy' ;;
  empty) exit 0 ;;
  hang) sleep $((lease * 10)) && note orphan; exit 1 ;;
  slow) for ((second = 0; second < lease + 2; second++)); do note work; sleep 1; echo working >&2; done ;;
  ok) sleep 0.1 ;;
  large)
    { echo "$name"; cat "$folder/log.txt"; } >&2
    { echo "$name"; cat "$folder/change.txt"; } >new.txt
    ;;
esac
note answer
echo "$name $JOB_ATTEMPT $$"
