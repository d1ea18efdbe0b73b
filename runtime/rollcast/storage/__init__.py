"""The files of a run folder that must survive any crash. Nothing here imports torch or Gymnasium.

`envelope` is the file format, `checkpoints` saves and loads, and `resume_point` decides where a job continues. Only the
newest learner may write: `fence` enforces that on a disk, and `bucket_lease` in a `bucket`, which `mirror` uploads to.
"""
