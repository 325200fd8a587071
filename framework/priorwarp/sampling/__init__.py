"""Drawing from a posterior: metrics, Markov transitions, and the runner of chains."""
