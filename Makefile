PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed
# A file's tests share their fixtures, so each file goes whole to one process.
SIDE_BY_SIDE := --numprocesses logical --maxprocesses 4 --dist loadfile
EVERYTHING := -e '.[all,dev]'

.PHONY: demo test test-full test-versions test-lowest test-newest lint constraints

demo: $(INSTALLED)
	$(BIN)/protox run

test: lint
	$(BIN)/pytest $(SIDE_BY_SIDE) -m "not slow"

test-full: lint
	$(BIN)/pytest $(SIDE_BY_SIDE)

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# The two ends of the ranges in pyproject.toml, each in a new environment of its own.
test-versions: test-lowest test-newest

test-lowest: $(INSTALLED)
	$(PYTHON) -m venv --clear .venv-lowest
	$(BIN)/uv pip install --python .venv-lowest --resolution lowest-direct $(EVERYTHING)
	.venv-lowest/bin/pytest $(SIDE_BY_SIDE) -m "not slow"

test-newest:
	$(PYTHON) -m venv --clear .venv-newest
	.venv-newest/bin/pip install $(EVERYTHING)
	.venv-newest/bin/mypy
	.venv-newest/bin/pytest $(SIDE_BY_SIDE) -m "not slow"

# Makes what is in .venv the tested versions. torch's build and its CUDA libraries vary by machine.
constraints:
	{ echo '# The versions that we test with. `make constraints` writes this file.'; \
	  $(BIN)/pip freeze --exclude-editable | sed -E '/^(nvidia-|cuda-|triton)/d; s/\+.*//'; \
	} > constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install -c constraints.txt $(EVERYTHING)
	touch $@
