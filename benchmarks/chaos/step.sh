# One tool call of the resumable agent, with the same arguments and ledger as agent.sh.
# The first line of its transcript is the prompt, as a JSON string.
read -r prompt <"$TRANSCRIPT"
prompt=${prompt#*plan }
read -r name steps <<<"${prompt%%[\"\\]*}"
read -ra steps <<<"$steps"
step=${steps[JOB_ATTEMPT - 1]:-${steps[-1]}}
note() { echo "$1 $name $JOB_ATTEMPT $PPID $EPOCHREALTIME" >>"$folder/ledger"; }
folder=$1
lease=$2

((STEP == FIRST_STEP)) && note start
# The history says that these steps are done.
for ((done = 1; done < STEP; done++)); do
  read -r content <"edit-$done" && [[ $content == "$name" ]] || note missing
done

if ((STEP == FIRST_STEP + 1)); then
  case $step in
    crash) kill -KILL $PPID; exit ;;
    limited) echo 'API Error: 429 Too many requests'; exit ;;
  esac
fi
# A slow first attempt outlasts its lease, so one that is cut off has a checkpoint to offer after its successor has ended.
if [[ $step == slow && $JOB_ATTEMPT == 1 ]]; then sleep $(((lease + 1) / 2)); else sleep 0.1; fi
echo "$name" >"edit-$STEP"
note "step-$STEP"
echo "step $STEP $JOB_ATTEMPT"
