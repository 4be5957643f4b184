"""TensorFlow fits of each model. A layer is a pair: weights (out, in) and biases."""

import keras
import numpy as np
import tensorflow as tf


def easynn_linear(x, y):
    """EasyNN's reference: plain MSE from zero, SGD at 0.01, 1000 steps. Gives (weights, bias)."""
    start = [(np.zeros((1, x.shape[1])), np.zeros(1))]
    [(weight, bias)] = descend(
        mlp(), lambda y, out: (out - y) ** 2, start, x, y, rate=0.01, steps=1000
    )
    return weight[0], bias[0]


def easynn_logistic(x, y):
    """EasyNN's reference: one sigmoid unit under Adam. Gives a function from x to probabilities."""
    unit = keras.layers.Dense(1, "sigmoid", kernel_initializer="zeros")
    network = keras.Sequential([keras.Input((x.shape[1],)), unit])
    network.compile(keras.optimizers.Adam(0.01), "binary_crossentropy", steps_per_execution=100)
    rows = tf.data.Dataset.from_tensors((x, y[:, None])).repeat()
    network.fit(rows, steps_per_epoch=1000, shuffle=False, verbose=0)
    return lambda inputs: network(inputs).numpy()[:, 0]


def half_squared_error(y, outputs):
    return (outputs - y) ** 2 / 2


def binary_cross_entropy(y, logits):
    return tf.nn.sigmoid_cross_entropy_with_logits(y, logits)


def categorical_cross_entropy(y, logits):
    return tf.nn.sparse_softmax_cross_entropy_with_logits(tf.cast(y[:, 0], tf.int32), logits)


def poisson(y, logits):
    return tf.nn.log_poisson_loss(y, logits)


def gamma(y, logits):
    return y * tf.exp(-logits) + logits


def huber(delta):
    # Keras's own averages over the outputs, in its float type.
    def loss(y, outputs):
        size = tf.abs(outputs - y)
        near = tf.minimum(size, delta)
        return near**2 / 2 + delta * (size - near)

    return loss


def pinball(q):
    return lambda y, outputs: tf.maximum(q * (y - outputs), (q - 1) * (y - outputs))


def mlp(hidden=tf.sigmoid, output=tf.identity):
    """With one layer and the default output, this is a regression."""

    def forward(layers, x, h=None):
        for depth, (weight, bias) in enumerate(layers, 1):
            x = tf.matmul(x, weight, transpose_b=True) + bias
            x = output(x) if depth == len(layers) else hidden(x)
        return x

    return forward


def uesmann(layers, x, h):
    for weight, bias in layers:
        x = tf.sigmoid(tf.matmul(x, weight, transpose_b=True) * (h + 1) + bias)
    return x


def h_as_input(layers, x, h):
    return mlp(output=tf.sigmoid)(layers, tf.concat([x, h], axis=1))


def output_blending(nets, x, h):
    low, high = (mlp(output=tf.sigmoid)(layers, x) for layers in nets)
    return low + h * (high - low)


def descend(forward, loss, start, x, y, h=None, *, rate, steps, batch_size=None, l2=0.0, l1=0.0):
    """Plain gradient descent in float64, on consecutive batches. Gives the final parameters."""
    variables = tf.nest.map_structure(lambda a: tf.Variable(np.asarray(a, np.float64)), start)
    flat, rows = tf.nest.flatten(variables), len(x)
    h = np.zeros(rows) if h is None else h
    x, y, h = (np.asarray(a, np.float64).reshape(rows, -1) for a in (x, y, h))

    @tf.function(reduce_retracing=True)
    def step(x, y, h):
        with tf.GradientTape() as tape:
            mean = tf.reduce_sum(loss(y, forward(variables, x, h))) / tf.cast(
                tf.shape(x)[0], tf.float64
            )
            weights = tf.concat([tf.reshape(v, [-1]) for v in flat if v.shape.rank == 2], 0)
            cost = mean + tf.reduce_sum(l2 / 2 * weights**2 + l1 * tf.abs(weights)) / rows
        for variable, gradient in zip(flat, tape.gradient(cost, flat), strict=True):
            variable.assign_sub(rate * gradient)

    starts = range(0, rows, batch_size or rows)
    for count in range(steps):
        first = starts[count % len(starts)]
        step(*(a[first : first + starts.step] for a in (x, y, h)))
    return tf.nest.map_structure(lambda v: v.numpy(), variables)


def normalised_convolution(kernel, dense, x, y, rate, batch_size, epochs):
    """Plain descent on a convolution, batch normalisation, tanh and a softmax layer.

    It gives the weights and statistics under Flax's names, and the probabilities for `x`.
    """
    channels, classes = kernel.shape[-1], dense.shape[-1]
    start = (kernel, np.ones(channels), np.zeros(channels), dense, np.zeros(classes))
    kernel, scale, offset, dense, bias = weights = [tf.Variable(each) for each in start]
    running = [tf.zeros(channels, tf.float64), tf.ones(channels, tf.float64)]

    def forward(images, statistics=None):
        maps = tf.nn.conv2d(images, kernel, 1, "VALID")
        statistics = statistics or tf.nn.moments(maps, [0, 1, 2])
        units = tf.tanh(tf.nn.batch_normalization(maps, *statistics, offset, scale, 1e-5))
        return tf.reshape(units, (len(images), -1)) @ dense + bias, statistics

    for first in [*range(0, len(x), batch_size)] * epochs:
        rows = slice(first, first + batch_size)
        with tf.GradientTape() as tape:
            logits, statistics = forward(x[rows])
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y[rows], logits))
        for weight, slope in zip(weights, tape.gradient(loss, weights), strict=True):
            weight.assign_sub(rate * slope)
        running = [0.9 * old + 0.1 * new for old, new in zip(running, statistics, strict=True)]
    variables = {
        "batch_stats": {"BatchNorm_0": {"mean": running[0], "var": running[1]}},
        "params": {
            "BatchNorm_0": {"scale": scale, "bias": offset},
            "Conv_0": {"kernel": kernel},
            "Dense_0": {"kernel": dense, "bias": bias},
        },
    }
    return tf.nest.map_structure(lambda each: each.numpy(), variables), tf.nn.softmax(
        forward(x, running)[0]
    ).numpy()
