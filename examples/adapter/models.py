from chain import Dense, Leaky


def network(slope):
    return [
        Dense(6, 16),
        Leaky(slope),
        Dense(16, 3),
    ]
