import re
import subprocess

import yaml

from tests.support.paths import DOCS
from tests.support.prometheus import FILES, promtool

[GROUP] = yaml.safe_load((FILES / "alerts.yaml").read_text())["groups"]
RULES = {rule["alert"]: rule for rule in GROUP["rules"]}
MANUAL = (DOCS / "monitoring.md").read_text()

ACTIVE = 'scheduler_pending_pods{queue="active"}'
SCHEDULED = 'scheduler_schedule_attempts_total{result="scheduled"}'
ERRORS = 'scheduler_schedule_attempts_total{result="error"}'
BINDINGS = 'berth_api_request_duration_seconds_bucket{resource="pods/binding",le="%s"}'
REQUESTS = 'berth_api_requests_total{code="%s"}'
AGE = 'berth_oldest_pending_pod_age_seconds{queue="%s"}'
FIRST, SECOND = 'berth_leader{instance="a"}', 'berth_leader{instance="b"}'
REJECTIONS = "berth_kubelet_rejections_total{}"
READINGS = 'berth_load_readings{state="%s"}'
STRANDED = 'berth_gangs{state="below_minimum"}'

# A sample a minute. The alerts are read at minute 30.
FIRING = [
    ("BerthNoLeader", {FIRST: "0x30", SECOND: "0x30"}),
    ("BerthNoLeader", {FIRST: "1x20 stale"}),
    ("BerthSeveralLeaders", {FIRST: "1x30", SECOND: "1x30"}),
    ("BerthQueueStalled", {ACTIVE: "3x30", SCHEDULED: "7x30"}),
    ("BerthLongStep", {"berth_longest_step_seconds{}": "0.02x24 3 0.02x4"}),
    ("BerthReplicaDown", {"up{}": "1x15 0x15"}),
    ("BerthWatchStale", {"berth_watch_silence_seconds{}": "5x20 60+60x10"}),
    ("BerthWatchStale", {"berth_watch_behind_seconds{}": "0x20 60+60x10"}),
    ("BerthApiErrors", {REQUESTS % 201: "0+90x30", REQUESTS % 503: "0+10x30"}),
    ("BerthApiErrors", {REQUESTS % 0: "0+1x30"}),
    ("BerthSlowBindings", {BINDINGS % 1: "0+8x30", BINDINGS % 2: "0+10x30"}),
    ("BerthSchedulingErrors", {ERRORS: "0+1x30"}),
    ("BerthLoadUnread", {READINGS % "fresh": "0x30", READINGS % "missing": "9x30"}),
    ("BerthLoadUnread", {READINGS % "fresh": "6x30", READINGS % "stale": "3x30"}),
    ("BerthKubeletRejections", {REJECTIONS: "_x25 1x5"}),
    ("BerthKubeletRejections", {REJECTIONS: "1x25 2x5"}),
    ("BerthGangBelowMinimum", {STRANDED: "1x30"}),
    ("BerthPodPendingTooLong", {AGE % "unschedulable": "3000+60x30"}),
]
QUIET = [
    ("BerthNoLeader", {FIRST: "1x30", SECOND: "0x30"}),
    ("BerthNoLeader", {FIRST: "1x29 0", SECOND: "0x30"}),
    ("BerthSeveralLeaders", {FIRST: "1x30", SECOND: "0x29 1"}),
    ("BerthQueueStalled", {ACTIVE: "3x30", SCHEDULED: "0+5x30"}),
    ("BerthQueueStalled", {ACTIVE: "0x30", SCHEDULED: "7x30"}),
    ("BerthLongStep", {"berth_longest_step_seconds{}": "0.02x10 3 0.2x18"}),
    ("BerthReplicaDown", {"up{}": "1x25 0x5"}),
    ("BerthWatchStale", {"berth_watch_silence_seconds{}": "20x30"}),
    ("BerthWatchStale", {"berth_watch_behind_seconds{}": "0x25 30 90 0x3"}),
    ("BerthApiErrors", {REQUESTS % 404: "0+90x30", REQUESTS % 503: "0+1x30"}),
    ("BerthSlowBindings", {BINDINGS % 1: "0+95x30", BINDINGS % 2: "0+100x30"}),
    ("BerthSchedulingErrors", {ERRORS: "0x26 4x4", SCHEDULED: "0+5x30"}),
    ("BerthLoadUnread", {READINGS % "fresh": "8x30", READINGS % "stale": "1x30"}),
    ("BerthLoadUnread", {READINGS % "fresh": "9x20 0x9", READINGS % "stale": "0x20 9x9"}),
    ("BerthLoadUnread", {READINGS % "fresh": "0x30", READINGS % "missing": "0x30"}),
    ("BerthKubeletRejections", {REJECTIONS: "_x5 1x25"}),
    ("BerthGangBelowMinimum", {STRANDED: "0x25 1x5", 'berth_gangs{state="waiting"}': "1x30"}),
    ("BerthPodPendingTooLong", {AGE % "gated": "9000+60x30", AGE % "unschedulable": "0+60x30"}),
]


def case(alert, series, fires):
    slowest = {BINDINGS % "+Inf": series[BINDINGS % 2]} if BINDINGS % 2 in series else {}
    rule = RULES[alert]
    expected = {
        "exp_labels": {"job": "berth", **rule["labels"]},
        "exp_annotations": rule["annotations"],
    }
    return {
        "name": f"{alert} {series}",
        "interval": "1m",
        "input_series": [
            {"series": name.replace("{", '{job="berth",'), "values": values}
            for name, values in (series | slowest).items()
        ],
        "alert_rule_test": [
            {"eval_time": "30m", "alertname": alert, "exp_alerts": [expected] if fires else []}
        ],
    }


def test_each_alert_fires_for_its_fault_and_not_for_a_near_miss(tmp_path):
    assert {alert for alert, _ in FIRING} == {alert for alert, _ in QUIET} == RULES.keys()
    cases = [case(*each, True) for each in FIRING] + [case(*each, False) for each in QUIET]
    suite = tmp_path / "suite.yaml"
    suite.write_text(yaml.safe_dump({"rule_files": [str(FILES / "alerts.yaml")], "tests": cases}))
    result = subprocess.run([promtool(), "test", "rules", suite], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_each_alert_has_a_runbook_entry():
    assert re.findall(r"^### (Berth\w+)\n\n\w", MANUAL, re.MULTILINE) == list(RULES)
    for name, rule in RULES.items():
        assert rule["annotations"]["runbook"] == f"docs/monitoring.md#{name.lower()}"


def test_every_selector_can_be_narrowed_to_a_release():
    for name, rule in RULES.items():
        selectors = re.findall(r"\b(?:up\b|berth_\w+|scheduler_\w+)(.{0,12})", rule["expr"])
        assert set(selectors) == {'{job="berth"'}, name
