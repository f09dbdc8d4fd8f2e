"""The answer store: a journal of events and the answers that it yields. It imports no learner."""
