PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test bench weights

demo: .venv/installed
	$(BIN)/stabilize run examples/shaky.mp4 -o out.mp4 --overwrite
	$(BIN)/stabilize score examples/shaky.mp4 out.mp4

test: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest -q -n auto

weights: .venv/installed
	PATH="$(CURDIR)/$(BIN):$$PATH" scripts/weights.sh

bench: .venv/installed
	$(BIN)/python benchmarks/speed.py $(CLIPS)

# torch's CPU build is a tenth of the size. Take it from pip's local wheels or from PyTorch; failing both, the default.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q --no-deps torch --no-index 2>/dev/null || \
	$(BIN)/pip install -q --no-deps torch --index-url https://download.pytorch.org/whl/cpu --retries 0 --timeout 10 || true
	$(BIN)/pip install -q -e '.[dev]'
	touch $@
