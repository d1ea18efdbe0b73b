"""Pod statuses as kubelets write them. e2e/ checks the operator against those of real kubelets."""


def container(name="rollcast", **state):
    return {"name": name, "image": "image", "imageID": "", "ready": False, "restartCount": 0, "state": state}


def running(address=None):
    status = {"phase": "Running", "containerStatuses": [container(running={"startedAt": "2026-01-01T00:00:00Z"})]}
    return status | ({"podIP": address, "podIPs": [{"ip": address}]} if address else {})


def exited(code, message=None, reason=None, finished="2026-01-01T00:00:05Z"):
    ended = {"exitCode": code, "reason": reason or ("Error" if code else "Completed")}
    ended |= {"startedAt": "2026-01-01T00:00:00Z", "finishedAt": finished} | ({"message": message} if message else {})
    return {"phase": "Failed" if code else "Succeeded", "containerStatuses": [container(terminated=ended)]}


def waiting(reason, message=""):
    return {"phase": "Pending", "containerStatuses": [container(waiting={"reason": reason, "message": message})]}


def unschedulable(message="0/2 nodes are available: 2 Insufficient cpu."):
    return {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message}]}


def set_pod_status(namespace, pod, status):
    namespace.patch("pods", f"{pod}/status", {"status": status})
