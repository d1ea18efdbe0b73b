"""The files of a run folder that must survive any crash. Nothing here imports torch or Gymnasium."""
