# A flaky agent that keeps its own ledger in the folder $1.
# One line of its prompt is "plan", a name, then a step for each attempt.
while read -r word name steps && [[ $word != plan ]]; do :; done
read -ra steps <<<"$steps"
step=${steps[JOB_ATTEMPT - 1]:-${steps[-1]}}
note() { echo "$1 $name $JOB_ATTEMPT $$" >>"$folder/ledger"; }
folder=$1

note start
# The kernel keeps this lock until the run's last process is gone.
exec 9>"$folder/locks/$name"
flock -n 9 || note overlap

if [[ $step == detach ]]; then
  # A child that leaves the session, drops its environment, ignores SIGTERM, and reports if it outlives the agent.
  setsid env -i PATH="$PATH" bash -c "trap '' TERM; while kill -0 $$; do sleep 0.2; done; sleep 4 &&
    echo orphan $name $JOB_ATTEMPT $$ >>'$folder/ledger'" </dev/null >/dev/null 2>&1 &
  sleep 0.3
fi

case $step in
  crash) kill -KILL $$ ;;
  overloaded) echo 'API Error: 529 Overloaded' >&2; exit 1 ;;
  quota) echo 'You have hit your usage limit.' >&2; exit 1 ;;
  refuse) echo 'Output blocked by content filtering policy' >&2; exit 1 ;;
  empty) exit 0 ;;
  hang) sleep 30 && note orphan; exit 1 ;;
  slow) for _ in 1 2 3 4 5; do echo working >&2; sleep 1; done ;;
  ok) sleep 0.1 ;;
esac
note answer
echo "$name $JOB_ATTEMPT $$"
