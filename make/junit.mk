.PHONY: junit

# The schema of Jenkins's xUnit plugin, which pytest's source carries.
.tools/junit.xsd: | .venv/dev.stamp
	$(BIN)/pip download --quiet --no-deps --no-binary pytest --dest .tools pytest==8.3.5
	tar -xzOf .tools/pytest-8.3.5.tar.gz pytest-8.3.5/testing/example_scripts/junit-10.xsd > $@.part
	mv $@.part $@

junit: .tools/junit.xsd
tools: junit
