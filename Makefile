# The targets that use jaxbake are those that `jaxbake init` gives to every project.
PYTHON ?= python3
JAXBAKE = .venv/bin/jaxbake
include templates/project.mk
HELP_FILES += Makefile
.PHONY: bench test pytest lint unit

plan lock check build verify push cache attest promote catalog: .venv/has-jaxbake

test: .venv/has-dev ## lint, types, and all tests; some need Docker, and one builds a real image
	@$(MAKE) --no-print-directory --jobs=2 lint pytest

# Some tests run make, and must not inherit these jobs.
pytest: .venv/has-dev
	MAKEFLAGS= .venv/bin/pytest -n 2 --dist loadfile $(ARGS)

unit: .venv/has-dev ## only the tests that need neither Docker nor a network
	.venv/bin/pytest -n auto --dist loadfile -m 'not docker and not network' $(ARGS)

bench: .venv/has-dev ## time the build against pip and BuildKit; ARGS=--small only tries the method
	.venv/bin/python benchmarks/engines $(ARGS)

lint: .venv/has-dev ## ruff and mypy
	.venv/bin/ruff check && .venv/bin/ruff format --check && .venv/bin/mypy

.venv/has-%: pyproject.toml
	@$(PYTHON) tools/make_venv.py $*
