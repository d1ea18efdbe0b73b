"""`rollcast report`: compares runs over their seeds. `experiments.py` computes the results, and the rest show them."""
