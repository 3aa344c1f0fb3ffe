"""How an answer moves if the law of Y given X is not the same in the target."""
