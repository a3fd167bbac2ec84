#include "serve/gateway/kubernetes/forward.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "sandbox/owner.h"
#include "serve/gateway/gateway.h"
#include "util/child.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/text.h"

#define GATEWAYS "deploy/esq-gateway"
#define KEY_LINE "export E2B_API_KEY="
#define FOLDER "forward"
#define DESCRIPTION FOLDER "/running.json"
#define WAIT_MS 30000
#define RETRY_MS 20

/* A wrapper around kubectl may have children, so it has a process group. */
static void end_group(pid_t pid)
{
	if (pid > 1)
		kill(-pid, SIGKILL);
}

static bool await_listening(pid_t pid, const char *log, struct err *err)
{
	for (int64_t deadline = now_ms() + WAIT_MS;; poll(NULL, 0, RETRY_MS)) {
		AUTO(buf_release) struct buf said = { 0 };
		bool has_ended = waitpid(pid, NULL, WNOHANG) != 0;

		read_file(log, MIB, &said, err);
		if (has_ended || now_ms() > deadline) {
			err_set(err, ERR_FAILED, "kubectl cannot forward the gateways' port");
			err_hint(err, "if a local gateway has that port, first: esq gateway stop");
			return err_detail(err, said.data, said.len);
		}
		if (said.len && strstr(said.data, "Forwarding from"))
			return true;
	}
}

/* kubectl inherits the claim, and so holds it for as long as it lives. */
static bool launch(const struct owner *claim, const char *namespace, uint16_t port,
		   const char *place, struct err *err)
{
	AUTO(free) char *ports = xasprintf("%u", port);
	AUTO(free) char *path = gateway_path(DESCRIPTION);
	AUTO(cJSON_Delete) cJSON *description = cJSON_CreateObject();
	AUTO(close) int log = remove_tree(path, err) && remove_tree(claim->log, err)
				      ? create_file(claim->log, err)
				      : -1;
	const struct child_spec kubectl = {
		.argv = STRINGS("kubectl", "--namespace", namespace, "port-forward", "--address",
				"127.0.0.1", "svc/esq-gateway", ports),
		.fds = (const int[]){ -1, log, log, claim->lock },
		.fd_count = 4,
		.new_session = true,
	};
	pid_t pid = log < 0 ? -1 : child_start(&kubectl, err);

	json_add_int(description, "pid", pid);
	json_add_string(description, "place", place);
	if (pid > 0 && json_write_file(path, description, err) &&
	    await_listening(pid, claim->log, err))
		return true;
	end_group(pid);
	return false;
}

static cJSON *read_description(struct err *err)
{
	AUTO(free) char *path = gateway_path(DESCRIPTION);

	return json_read_file(path, MIB, err);
}

static char *name_place(const char *namespace)
{
	AUTO(buf_release) struct buf context = { 0 };

	child_run(STRINGS("kubectl", "config", "current-context"), NULL, &context,
		  &(struct err){ 0 });
	buf_add_str(&context, "\n");
	return xasprintf("the namespace '%s' of '%.*s'", namespace,
			 (int)strcspn(context.data, "\n"), context.data);
}

static bool forward_port(const char *namespace, uint16_t port, struct err *err)
{
	AUTO(free) char *dir = gateway_path(FOLDER);
	AUTO(free) char *place = name_place(namespace);
	AUTO(owner_release) struct owner *claim = owner_claim(dir, err);

	if (claim || err->kind != ERR_CONFLICT)
		return claim && launch(claim, namespace, port, place, err);

	AUTO(cJSON_Delete) cJSON *running = read_description(err);

	if (!running || streq(text_of(running, "place"), place))
		return running != NULL;
	err_set(err, ERR_RUNNING, "the port is forwarded to %s", text_of(running, "place"));
	return err_hint(err, "first: esq gateway forward --stop");
}

static char *add_key(const char *namespace, struct err *err)
{
	AUTO(buf_release) struct buf said = { 0 };

	if (!child_run(STRINGS("kubectl", "--namespace", namespace, "exec", GATEWAYS, "--", "esq",
			       "gateway", "key", "add"),
		       NULL, &said, err)) {
		err_wrap(err, "cannot make a key");
		return NULL;
	}

	const char *line = said.len ? strstr(said.data, KEY_LINE) : NULL;
	const char *key = line ? strstr(line, "e2b_") : NULL;

	if (key)
		return xstrndup(key, strcspn(key, "'\n"));
	err_set(err, ERR_FAILED, "the gateway has printed no key");
	return NULL;
}

char *forward_start(const char *namespace, uint16_t port, struct err *err)
{
	report_note("waiting for the gateways in the namespace '%s'", namespace);
	if (child_run(STRINGS("kubectl", "--namespace", namespace, "rollout", "status", GATEWAYS,
			      "--timeout", "10m"),
		      NULL, NULL, err))
		return forward_port(namespace, port, err) ? add_key(namespace, err) : NULL;
	err_wrap(err, "cannot reach the gateways");
	err_hint(err,
		 "it takes kubectl, and a cluster that has what `esq gateway manifests` prints");
	return NULL;
}

bool forward_stop(struct err *err)
{
	AUTO(free) char *dir = gateway_path(FOLDER);
	AUTO(close) int lock = owner_open_lock(dir);

	if (!owner_is_alive(dir))
		return err_set(err, ERR_NOT_RUNNING, "no port is forwarded to a cluster");

	AUTO(cJSON_Delete) cJSON *running = read_description(err);

	if (!running)
		return false;
	end_group((pid_t)number_of(running, "pid"));
	return owner_wait_for_end(lock, now_ms() + WAIT_MS) ||
	       err_set(err, ERR_TIMEOUT, "kubectl has not ended");
}
