"""Networks: the weights of a method, and the passes that objectives and searches ask of them."""
