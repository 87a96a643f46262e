.PHONY: schema browser

schema: .venv/dev.stamp
	$(BIN)/python -m accuracy_bot.records.schema docs/accuracy.schema.json

# The history page is tested in Chromium or Chrome. Set CHROMIUM if it is not on PATH.
browser:
	@test -n "$$CHROMIUM" || command -v chromium >/dev/null \
		|| command -v chromium-browser >/dev/null || command -v google-chrome >/dev/null \
		|| { test "$$(id -u)" = 0 && apt-get update -qq \
			&& apt-get install -y -qq --no-install-recommends chromium; } \
		|| { echo "Install Chromium, or set CHROMIUM to its path." >&2; exit 1; }

tools: browser
