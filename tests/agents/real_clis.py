"""Points a real agent CLI at the mock model, with a dummy key."""

import json
import threading
from contextlib import contextmanager

import psutil

from tests.agents import model_mock

KEY = "dummy-key-for-the-mock-model"


@contextmanager
def mock_model(**script):
    """Serve the mock, and give its URL."""
    addresses = {address.address for found in psutil.net_if_addrs().values() for address in found if address.netmask}
    assert addresses <= {"127.0.0.1", "::1"}, "Real CLIs may run only without a network: use `make test-agents`."
    with model_mock.Server(0, model_mock.Script(**script)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def set_up(name, url, home):
    """Write the CLI's settings into `home`, as its user would, and return the variables that the user would export."""
    files, env = {}, {}
    match name:
        case "claude-code":
            env = {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": KEY, "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1"}
        case "codex":
            env = {"CODEX_API_KEY": KEY}
            files[".codex/config.toml"] = f"""
                model_provider = "mock"
                check_for_update_on_startup = false
                analytics.enabled = false
                [model_providers.mock]
                name = "mock"
                base_url = "{url}/v1"
                env_key = "CODEX_API_KEY"
                wire_api = "responses"
            """
        case "copilot":
            env = {"COPILOT_PROVIDER_BASE_URL": f"{url}/v1", "COPILOT_PROVIDER_API_KEY": KEY}
            env |= {"COPILOT_MODEL": "mock", "COPILOT_OFFLINE": "true"}
        case "opencode":
            env = {"OPENCODE_DISABLE_MODELS_FETCH": "1"}
            options = {"baseURL": f"{url}/v1", "apiKey": KEY}
            provider = {"npm": "@ai-sdk/openai-compatible", "options": options, "models": {"m": {}}}
            files[".config/opencode/opencode.json"] = json.dumps({"model": "mock/m", "provider": {"mock": provider}})
        case "gemini":
            env = {"GOOGLE_GEMINI_BASE_URL": url, "GEMINI_API_KEY": KEY, "GEMINI_MODEL": "gemini-2.5-pro"}
            security = {"auth": {"selectedType": "gemini-api-key"}}
            settings = {"security": security, "privacy": {"usageStatisticsEnabled": False}}
            files[".gemini/settings.json"] = json.dumps(settings)
    for path, content in files.items():
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_text(content)
    return {"HOME": str(home), **env}
