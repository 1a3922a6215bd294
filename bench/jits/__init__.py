"""Real applications in Java and JavaScript, and the profiles that are made of them."""
