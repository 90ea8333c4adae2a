-- Redis does nothing else while a script runs, so work that grows with the number of jobs is done in bounded steps.
-- All such work in one script draws on this budget. What is left over is stored, and the sweeper goes on with it.

local budget = { jobs = 50 }

-- Counts the handling of one job. Each job that it comes after costs a read, so many of them count for more.
local function spend_on(job)
  local _, commas = string.gsub((job.after or '') .. (job.references or ''), ',', '')
  budget.jobs = budget.jobs - 1 - math.floor(commas / 10)
end

local function budget_spent()
  return budget.jobs <= 0
end
