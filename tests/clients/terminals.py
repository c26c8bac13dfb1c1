"""The agents' terminal UIs, driven through tmux: titles and the like must not be judged."""

import json
import subprocess
import time
from functools import partial

from agents import expect_proof, expect_upgrade, native, steps, turn_steps
from drivers import AGENTS, Agent, Conversation
from harness import Checks, Options, Rig, expect, wait_for

ARGUMENTS = {
    "claude": ["--allowedTools", "Bash"],
    "codex": ["--dangerously-bypass-approvals-and-sandbox"],
    "opencode": [],
}
READY = {"claude": "Claude Code v", "codex": "OpenAI Codex", "opencode": "Ask anything"}
# A UI takes keys that come in a burst for a paste, in which Enter does not send.
TYPING_PAUSE = 1.5
SCREEN_LIMIT = 90


class Terminal:
    def __init__(self, rig: Rig) -> None:
        self.rig = rig

    def tmux(self, *arguments: str) -> str:
        command = ["tmux", "-S", str(self.rig.folder / "tmux"), *arguments]
        return subprocess.check_output(command, env=self.rig.env, cwd=self.rig.project, text=True)

    def screen(self) -> str:
        return self.tmux("capture-pane", "-p", "-J", "-S", "-500")

    def wait(self, text: str) -> None:
        try:
            wait_for(lambda: text in self.screen(), repr(text), SCREEN_LIMIT)
        except AssertionError as error:
            error.add_note(self.screen().strip())
            raise

    def type(self, text: str) -> None:
        time.sleep(TYPING_PAUSE)
        self.tmux("send-keys", "-l", text)
        time.sleep(TYPING_PAUSE)
        self.tmux("send-keys", "Enter")


def skip_first_run_questions(rig: Rig) -> None:
    trusted = {str(rig.project): {"hasTrustDialogAccepted": True}}
    state = {"hasCompletedOnboarding": True, "projects": trusted}
    (rig.home / ".claude.json").write_text(json.dumps(state))
    (rig.home / ".codex").mkdir()
    (rig.home / ".codex/config.toml").write_text(
        f"check_for_update_on_startup = false\nprojects.'{rig.project}'.trust_level = 'trusted'\n"
    )


def two_turns(options: Options, agent: Agent) -> None:
    with Rig(options) as rig:
        fast, smart = native(rig, agent)
        skip_first_run_questions(rig)
        launch = [*Conversation(rig, agent).launch, *ARGUMENTS[agent.name]]
        terminal = Terminal(rig)
        shell = ["sh", "-c", '"$@"; echo "ended with $?"; read _', "sh", *launch]
        terminal.tmux("new-session", "-d", "-x", "200", "-y", "100", *shell)
        try:
            terminal.wait(READY[agent.name])
            terminal.type(f"Note that it is done. SIM_FAST {agent.touch}")
            wait_for((rig.project / "proof.txt").exists, "the tool call", SCREEN_LIMIT)
            terminal.wait(fast)
            terminal.type("router status")
            terminal.wait("simulated verdict")
            terminal.type(f"Now redesign it. SIM_SMART {agent.touch}")
            terminal.wait(smart)
            terminal.type("/exit")
            terminal.wait("ended with 0")
            terminal.wait(" smart) cost $")
        finally:
            (rig.folder / "screen.txt").write_text(terminal.screen())
            terminal.tmux("kill-server")
        expect_proof(rig, agent, 2)
        expect(steps(rig), turn_steps(agent, "fast") + turn_steps(agent, "smart"), "the steps")
        expect_upgrade(rig)
        side = [call["tier"] for call in rig.calls() if call["step"] == "side"]
        assert side, "the UI made no side call"
        print(f"     side calls: {side}")


def checks(options: Options) -> Checks:
    for name in options.clients:
        yield f"{name}: two turns in its terminal UI", partial(two_turns, options, AGENTS[name])
