-- Passing a job between its author and its reviewer. records.py describes the field `reviewing`.
-- uses: job parts

-- Applies the review's part of a plan of record_outcome.lua, and adds to the `fields` that its caller will save.
local function change_turn(job, plan, fields)
  if plan.draft then
    write_part(job.id, 'draft', 'with_record', plan.draft)
    fields.reviewing = plan.reviewers
  elseif plan.reviewed then
    drop_part(job.id, 'draft')
    fields.reviewing = false
  end
end
