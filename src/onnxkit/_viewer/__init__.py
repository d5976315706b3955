"""Pictures: of a model, and of the messages that models are made of."""
