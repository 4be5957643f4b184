"""Each model's equation in plain NumPy. A layer is a pair: weights (out, in) and biases."""

import numpy as np


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def softmax(z):
    return np.exp(z) / np.exp(z).sum(axis=1, keepdims=True)


def linear(layer, x):
    weight, bias = layer
    return x @ weight.T + bias


def logistic(layer, x):
    z = linear(layer, x)
    return sigmoid(z) if z.shape[1] == 1 else softmax(z)


def mlp(layers, x, hidden=sigmoid, output=sigmoid):
    for layer in layers[:-1]:
        x = hidden(linear(layer, x))
    return output(linear(layers[-1], x))


def uesmann(layers, x, h):
    for weight, bias in layers:
        x = sigmoid((1 + h[:, None]) * (x @ weight.T) + bias)
    return x


def h_as_input(layers, x, h):
    return mlp(layers, np.column_stack([x, h]))


def output_blending(nets, x, h):
    return (1 - h[:, None]) * mlp(nets[0], x) + h[:, None] * mlp(nets[1], x)


def binned_mlp(params, x):
    bins, factors, layers = params
    features = []
    for source, start, is_flag, centre, scale in zip(*bins, strict=True):
        own = x[:, source]
        feature = own == start if is_flag else (own - start).clip(0, 1)
        features.append(scale * (feature - centre) * (own >= 0))
    layers = [(weight / np.sqrt(weight.shape[1]), bias) for weight, bias in layers]
    return mlp(layers, factors * np.column_stack(features), np.tanh, lambda z: z)
