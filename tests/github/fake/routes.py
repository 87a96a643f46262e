"""The REST endpoints of the fake GitHub. Each gives only the fields that have a meaning here."""

import base64
from dataclasses import dataclass
from urllib.parse import urlencode

from tests.github.fake.hub import NAME, REPO, Hub, Refused, Token, user

ROUTES = {}


@dataclass
class Call:
    hub: Hub
    token: Token
    url: str
    query: dict
    body: dict
    # Where archives are served from.
    storage: str
    headers: dict

    def page(self, items):
        size = min(int(self.query.get("per_page", 30)), 100)
        page = int(self.query.get("page", 1))
        if len(items) > page * size:
            query = urlencode(self.query | {"page": page + 1})
            self.headers["Link"] = f'<{self.url}?{query}>; rel="next"'
        return items[(page - 1) * size : page * size]

    def text(self, key, limit):
        if len(self.body.get(key) or "") > limit:
            raise Refused(422, f"Validation Failed: {key} is too long")
        return self.body.get(key)


def route(verb, path, scope, status=200):
    """`scope` is the permission that the token needs, or a function that picks it."""

    def add(handler):
        ROUTES[verb, f"/repos/{{owner}}/{{repo}}{path}"] = (handler, scope, status)
        return handler

    return add


def found(value):
    if value is None:
        raise Refused(404, "Not Found")
    return value


def comment_by_id(hub, comment_id):
    return found(next((each for each in hub.comments if each[1]["id"] == int(comment_id)), None))


def issue_scope(hub, issue_number=None, comment_id=None):
    number = comment_by_id(hub, comment_id)[0] if comment_id else int(issue_number)
    return "pull-requests" if number in hub.pulls else "issues"


def require_issues(hub):
    if not hub.has_issues:
        raise Refused(410, "Issues are disabled for this repo")


@route("GET", "", None)
def repository(call):
    return REPO | {"default_branch": "main"}


@route("GET", "/collaborators/{username}/permission", None)
def permission(call, username):
    role = call.hub.roles.get(username, "read")
    return {"permission": role, "role_name": role}


@route("GET", "/pulls", "pull-requests")
def pulls(call):
    owner, _, branch = call.query["head"].partition(":")
    wanted = branch if owner == NAME.partition("/")[0] else call.query["head"]
    listed = [call.hub.pull(n) for n, (head, _) in call.hub.pulls.items() if head == wanted]
    return call.page([pull for pull in listed if call.query["state"] in (pull["state"], "all")])


@route("POST", "/pulls", "pull-requests", 201)
def create_pull(call):
    hub, head = call.hub, call.body["head"]
    if any(b == head and hub.issues[n]["state"] == "open" for n, (b, _) in hub.pulls.items()):
        raise Refused(422, "A pull request already exists")
    text = call.text("title", 256), call.text("body", 65536)
    return hub.pull(hub.open_pull(head, call.body["base"], call.token.login, *text))


@route("GET", "/pulls/{pull_number}", "pull-requests")
def pull(call, pull_number):
    found(call.hub.pulls.get(int(pull_number)))
    return call.hub.pull(int(pull_number))


@route("PATCH", "/pulls/{pull_number}", "pull-requests")
def edit_pull(call, pull_number):
    call.hub.issues[int(pull_number)] |= call.body
    return pull(call, pull_number)


@route("GET", "/issues", "issues")
def issues(call):
    require_issues(call.hub)
    wanted = (call.query["state"], call.query["creator"])
    newest_first = reversed(call.hub.issues.values())
    return call.page([i for i in newest_first if (i["state"], i["user"]["login"]) == wanted])


@route("POST", "/issues", "issues", 201)
def create_issue(call):
    require_issues(call.hub)
    text = call.text("title", 256), call.text("body", 65536)
    return call.hub.issues[call.hub.open_issue(call.token.login, *text)]


@route("PATCH", "/issues/{issue_number}", "issues")
def edit_issue(call, issue_number):
    call.text("body", 65536)
    call.hub.issues[int(issue_number)] |= call.body
    return call.hub.issues[int(issue_number)]


@route("GET", "/issues/{issue_number}/comments", issue_scope)
def comments(call, issue_number):
    return call.page([each for number, each in call.hub.comments if number == int(issue_number)])


@route("POST", "/issues/{issue_number}/comments", issue_scope, 201)
def create_comment(call, issue_number):
    return call.hub.add_comment(int(issue_number), call.token.login, call.text("body", 65536))


@route("PATCH", "/issues/comments/{comment_id}", issue_scope)
def edit_comment(call, comment_id):
    comment = comment_by_id(call.hub, comment_id)[1]
    comment["body"] = call.text("body", 65536)
    return comment


@route("POST", "/issues/comments/{comment_id}/reactions", issue_scope, 201)
def react(call, comment_id):
    call.hub.reactions.append((int(comment_id), call.body["content"]))
    return call.body | {"user": user(call.token.login)}


@route("POST", "/statuses/{sha}", "statuses", 201)
def create_status(call, sha):
    if max(call.text("description", 140)) > "\uffff":
        raise Refused(422, "Validation Failed: description doesn't accept 4-byte Unicode")
    found(call.hub.tip(f"{sha}^{{commit}}"))
    call.hub.statuses.append((sha, call.body | {"created_at": call.hub.now()}))
    return call.body


@route("GET", "/commits/{ref}/statuses", "statuses")
def statuses(call, ref):
    return call.page([status for sha, status in reversed(call.hub.statuses) if sha == ref])


@route("GET", "/actions/workflows/{workflow_id}/runs", "actions")
def runs(call, workflow_id):
    path = f".github/workflows/{workflow_id}"
    own = [run for run in reversed(call.hub.runs.values()) if run["path"] == path]
    found(own or call.hub.read("main", path))
    keys = {"event": "event", "head_sha": "head_sha", "branch": "head_branch"}
    wanted = {keys[name]: value for name, value in call.query.items() if name in keys}
    indexed = filter(None, (call.hub.index.get(run["id"], run) for run in own))
    own = [run for run in indexed if wanted.items() <= run.items()]
    return {"total_count": len(own), "workflow_runs": call.page(own)}


@route("GET", "/actions/runs/{run_id}", "actions")
def run(call, run_id):
    return found(call.hub.runs.get(int(run_id)))


@route("GET", "/actions/runs/{run_id}/attempts/{attempt_number}", "actions")
def attempt(call, run_id, attempt_number):
    latest = run(call, run_id)
    earlier = call.hub.attempts.get((int(run_id), int(attempt_number)))
    return found(latest if latest["run_attempt"] == int(attempt_number) else earlier)


@route("POST", "/actions/runs/{run_id}/cancel", "actions", 202)
def cancel(call, run_id):
    if run(call, run_id)["status"] == "completed":
        raise Refused(409, "Cannot cancel a workflow run that is completed.")
    run(call, run_id).update(status="completed", conclusion="cancelled")
    return {}


@route("GET", "/actions/runs/{run_id}/artifacts", "actions")
def artifacts(call, run_id):
    run(call, run_id)
    own = [each for owner, each, _ in call.hub.artifacts.values() if owner == int(run_id)]
    return {"total_count": len(own), "artifacts": call.page(own)}


@route("GET", "/actions/artifacts/{artifact_id}/{archive_format}", "actions", 302)
def download(call, artifact_id, archive_format):
    found(call.hub.artifacts.get(int(artifact_id)))
    call.headers["Location"] = f"{call.storage}/storage/{artifact_id}"


@route("GET", "/contents/{path}", "contents")
def contents(call, path):
    hub, ref = call.hub, call.query.get("ref", "main")
    if (content := hub.read(ref, path)) is None:
        names = found(hub.git("ls-tree", "--name-only", f"{ref}:{path}")).splitlines()
        return [{"type": "file", "name": name} for name in names]
    is_small = len(content) <= 2**20
    return {
        "type": "file",
        "size": len(content),
        "encoding": "base64" if is_small else "none",
        "content": base64.encodebytes(content).decode() if is_small else "",
    }


@route("GET", "/compare/{basehead}", "contents")
def compare(call, basehead):
    base = found(call.hub.git("merge-base", *basehead.split("...")))
    changes = [
        line.split("\t") for line in call.hub.git("diff", "--name-status", basehead).splitlines()
    ]
    keys = ("filename", "previous_filename")
    files = [dict(zip(keys, reversed(names), strict=False)) for _, *names in changes]
    log = call.hub.git(
        "log", "--reverse", "-z", "--format=%H %P%n%B", basehead.replace("...", "..")
    )
    entries = [each.partition("\n") for each in log.split("\0") if each]
    commits = [
        {"sha": sha, "parents": [{"sha": each} for each in parents], "commit": {"message": message}}
        for line, _, message in entries
        for sha, *parents in [line.split()]
    ]
    listed = {"total_commits": len(commits), "commits": call.page(commits), "files": files[:300]}
    return {"merge_base_commit": {"sha": base}} | listed


@route("GET", "/commits/{commit_sha}/pulls", "pull-requests")
def pulls_with(call, commit_sha):
    hub = call.hub
    return [
        hub.pull(number)
        for number in hub.pulls
        if commit_sha in (hub.pull(number)["head"]["sha"], hub.pull(number).get("merge_commit_sha"))
    ]


@route("GET", "/commits", "contents")
def commits(call):
    lines = found(call.hub.git("log", "--format=%H %cI", call.query["sha"], "--")).splitlines()
    pairs = call.page([line.replace("+00:00", "Z").split() for line in lines])
    return [{"sha": sha, "commit": {"committer": {"date": date}}} for sha, date in pairs]


@route("GET", "/git/commits/{commit_sha}", "contents")
def commit(call, commit_sha):
    tree, date = found(call.hub.git("show", "-s", "--format=%T %cI", commit_sha)).split()
    return {"sha": commit_sha, "tree": {"sha": tree}, "committer": {"date": date}}


@route("POST", "/git/blobs", "contents", 201)
def create_blob(call):
    content = base64.b64decode(call.body["content"])
    return {"sha": call.hub.git("hash-object", "-w", "--stdin", given=content)}


@route("POST", "/git/trees", "contents", 201)
def create_tree(call):
    blobs = {each["path"]: each["sha"] for each in call.body["tree"]}
    return {"sha": call.hub.tree(call.body["base_tree"], blobs)}


@route("POST", "/git/commits", "contents", 201)
def create_commit(call):
    body = call.body
    parents = [word for parent in body["parents"] for word in ("-p", parent)]
    call.hub.now()
    return commit(call, call.hub.git("commit-tree", body["tree"], *parents, "-m", body["message"]))


@route("GET", "/git/ref/{ref}", "contents")
def reference(call, ref):
    return {"ref": f"refs/{ref}", "object": {"sha": found(call.hub.tip(f"refs/{ref}"))}}


@route("POST", "/git/refs", "contents", 201)
def create_reference(call):
    if call.hub.git("update-ref", call.body["ref"], call.body["sha"], "") is None:
        raise Refused(422, "Reference already exists")
    return reference(call, call.body["ref"].removeprefix("refs/"))


@route("PATCH", "/git/refs/{ref}", "contents")
def move_reference(call, ref):
    hub, sha = call.hub, call.body["sha"]
    if (old := hub.tip(f"refs/{ref}")) is None or ref in hub.protected:
        raise Refused(422, "Protected branch update failed" if old else "Reference does not exist")
    if not call.body.get("force") and hub.git("merge-base", old, sha) != old:
        raise Refused(422, "Update is not a fast forward")
    hub.git("update-ref", f"refs/{ref}", sha)
    return reference(call, ref)
