from torchbenchmark import Tiny


class Model(Tiny):
    pass
