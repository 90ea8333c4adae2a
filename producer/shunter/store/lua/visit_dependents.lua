-- Takes one step through the dependents of jobs that have ended or been retried. It takes no arguments.
-- Returns whether there is more to do (1 or 0).
-- uses: dependents

even_when_full()
if visit_dependents() then
  return 1
end
return 0
