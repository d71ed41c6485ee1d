"""Takes the cluster whose ARN is the argument to mixed brokers, back, and then to Express, as AWS's guide does."""

import sys
import time

import boto3

ARN, STANDARD, EXPRESS = sys.argv[1], "kafka.m5.large", "express.m7g.large"
kafka = boto3.client("kafka", region_name=ARN.split(":")[3])


def until(read, field, *states):
    while (reply := read())[field] not in states:
        time.sleep(0.02)
    return reply


def set_type(target):
    version = kafka.describe_cluster_v2(ClusterArn=ARN)["ClusterInfo"]["CurrentVersion"]
    operation = kafka.update_broker_type(
        ClusterArn=ARN, CurrentVersion=version, TargetInstanceType=target, TopicReassignment="MANUAL"
    )["ClusterOperationArn"]

    def read():
        return kafka.describe_cluster_operation_v2(ClusterOperationArn=operation)["ClusterOperationInfo"]

    return until(read, "OperationState", "UPDATE_COMPLETE", "UPDATE_FAILED")["OperationState"]


def assess():
    arn = kafka.create_assessment(
        ClusterArn=ARN,
        AssessmentType="UPDATE_BROKER_TYPE",
        AssessmentParameters={"TargetInstanceType": EXPRESS},
        Tags={"brokerkeeper.dev/assessed": "by boto3"},
    )["AssessmentArn"]
    which = {"ClusterArn": ARN, "AssessmentArn": arn}
    summary = until(lambda: kafka.describe_assessment(**which), "Status", "COMPLETE")["Summary"]
    findings = kafka.list_assessment_findings(**which, Severity="ERROR")["Findings"]
    assert summary["HasBlockingFindings"] == bool(findings)
    assert kafka.list_assessments(ClusterArn=ARN)["Assessments"][0]["Tags"]
    kafka.delete_assessment(**which)
    return [(one["Category"], one["Resource"], bool(one["Remediation"]["Action"])) for one in findings]


def start_move(target, token):
    reply = kafka.start_topic_reassignment(
        ClusterArn=ARN, TargetInstanceType=target, TopicsToInclude=[".*"], ClientToken=token
    )
    return {"ClusterArn": ARN, "TopicReassignmentOperationArn": reply["TopicReassignmentOperationArn"]}


def end_of(move):
    return until(lambda: kafka.describe_topic_reassignment(**move), "Status", "COMPLETE", "FAILED", "STOPPED")


def broker_types():
    nodes = kafka.list_nodes(ClusterArn=ARN)["NodeInfoList"]
    return [node["BrokerNodeInfo"]["BrokerNodeType"] for node in nodes if "BrokerNodeInfo" in node]


assert assess() == [("TOPIC_CONFIGURATION", "thin", True)]
assert set_type(f"{STANDARD}-{EXPRESS}") == "UPDATE_FAILED"
kafka.delete_topic(ClusterArn=ARN, TopicName="thin")
assert assess() == []
assert set_type(f"{STANDARD}-{EXPRESS}") == "UPDATE_COMPLETE"
assert broker_types() == ["STANDARD"] * 3 + ["EXPRESS"] * 3
try:
    set_type(EXPRESS)
    sys.exit("the last step was taken while a topic was left")
except kafka.exceptions.BadRequestException:
    pass

move = start_move(EXPRESS, "stopped")
kafka.stop_topic_reassignment(**move)
assert end_of(move)["Status"] == "STOPPED"
assert end_of(start_move(STANDARD, "back"))["LastUpdateTime"]
assert set_type(STANDARD) == "UPDATE_COMPLETE"

assert set_type(f"{STANDARD}-{EXPRESS}") == "UPDATE_COMPLETE"
assert start_move(EXPRESS, "forward") == start_move(EXPRESS, "forward")
assert end_of(start_move(EXPRESS, "forward"))["CompletedTopics"] == 1
assert kafka.list_topic_reassignments(ClusterArn=ARN)["Reassignments"][-1]["CreationTime"]
assert set_type(EXPRESS) == "UPDATE_COMPLETE"
assert broker_types() == ["EXPRESS"] * 3
