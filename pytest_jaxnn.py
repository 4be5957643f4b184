"""The pytest plugin behind `--jaxnn-gate`.

It lives outside the `jaxnn` package because pytest loads it in every project, and importing
`jaxnn` imports JAX.
"""

import pytest

_HELP = "fail a whole run if a model or cost in PACKAGE lacks a jaxnn.testing check"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--jaxnn-gate", metavar="PACKAGE", help=_HELP)
    parser.addini("jaxnn_gate", _HELP)


def pytest_configure(config: pytest.Config) -> None:
    if package := config.getoption("jaxnn_gate") or config.getini("jaxnn_gate"):
        from jaxnn.testing.gate import Gate

        config.pluginmanager.register(Gate(config, package), "jaxnn-gate")
