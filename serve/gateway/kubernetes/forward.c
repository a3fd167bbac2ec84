#include "serve/gateway/kubernetes/forward.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>

#include "sandbox/loopback.h"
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
#define PROBE "GET /health HTTP/1.0\r\n\r\n"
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
		if (has_ended) {
			err_set(err, ERR_FAILED, "kubectl cannot forward the gateways' port");
			err_hint(err, "if a local gateway has that port, first: esq gateway stop");
			return err_detail(err, said.data, said.len);
		}
		if (now_ms() > deadline) {
			err_set(err, ERR_TIMEOUT, "kubectl has not forwarded the port in time");
			return err_hint(err, "check that it reaches the cluster, and try again");
		}
		if (strstr(buf_str(&said), "Forwarding from"))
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

/* By its server, since the names of contexts repeat from one cluster to the next. */
static char *name_place(const char *namespace, struct err *err)
{
	AUTO(buf_release) struct buf server = { 0 };

	if (!child_run(STRINGS("kubectl", "config", "view", "--minify", "--output",
			       "jsonpath={.clusters[0].cluster.server}"),
		       NULL, &server, err))
		return NULL;
	return xasprintf("the namespace '%s' at %s", namespace, buf_str(&server));
}

/* kubectl learns that its pod has gone only from the next connection. */
static bool is_answered(const char *url)
{
	struct loopback address;
	struct err ignored;
	AUTO(close) int socket =
		loopback_parse(&address, url, &ignored) ? loopback_connect(&address, &ignored) : -1;
	char reply[4 * KIB];

	return socket >= 0 && write_all(socket, PROBE, strlen(PROBE)) &&
	       wait_fd(socket, POLLIN, now_ms() + WAIT_MS) &&
	       read_full(socket, reply, sizeof(reply)) > 0;
}

static bool end_kubectl(const char *dir, const cJSON *running, struct err *err)
{
	AUTO(close) int lock = owner_open_lock(dir);

	if (owner_is_alive(dir))
		end_group((pid_t)number_of(running, "pid"));
	return owner_wait_for_end(lock, now_ms() + WAIT_MS) ||
	       err_set(err, ERR_TIMEOUT, "kubectl has not ended");
}

static bool forward_port(const char *namespace, uint16_t port, struct err *err)
{
	AUTO(free) char *dir = gateway_path(FOLDER);
	AUTO(free) char *url = xasprintf("http://127.0.0.1:%u", port);
	AUTO(free) char *place = name_place(namespace, err);
	AUTO(close) int guard = place ? owner_guard(dir, err) : -1;

	if (guard < 0)
		return false;
	if (owner_is_alive(dir)) {
		AUTO(cJSON_Delete) cJSON *running = read_description(err);

		if (running && !streq(text_of(running, "place"), place)) {
			err_set(err, ERR_RUNNING, "the port is forwarded to %s",
				text_of(running, "place"));
			return err_hint(err, "first: esq gateway forward --stop");
		}
		if (running && is_answered(url))
			return true;
		if (!running || !end_kubectl(dir, running, err))
			return false;
	}

	AUTO(owner_release) struct owner *claim = owner_claim(dir, err);

	return claim && launch(claim, namespace, port, place, err);
}

static char *add_key(const char *namespace, struct err *err)
{
	AUTO(buf_release) struct buf said = { 0 };
	bool has_run = child_run(STRINGS("kubectl", "--namespace", namespace, "exec", GATEWAYS,
					 "--", "esq", "gateway", "key", "add"),
				 NULL, &said, err);
	const char *line = has_run ? strstr(buf_str(&said), KEY_LINE) : NULL;
	const char *key = line ? strstr(line, "e2b_") : NULL;

	if (key)
		return xstrndup(key, strcspn(key, "'\n"));
	if (has_run)
		err_set(err, ERR_FAILED, "the gateway has printed none");
	err_wrap(err, "cannot make a key");
	err_hint(err, "try again, or end the forward with: esq gateway forward --stop");
	return NULL;
}

char *forward_start(const char *namespace, uint16_t port, struct err *err)
{
	report_note("waiting for the gateways, which `kubectl -n %s get pods` shows", namespace);
	if (child_run(STRINGS("kubectl", "--namespace", namespace, "rollout", "status", GATEWAYS,
			      "--timeout", "10m"),
		      NULL, NULL, err))
		return forward_port(namespace, port, err) ? add_key(namespace, err) : NULL;
	err_wrap(err, "cannot reach the gateways");
	err_hint(err,
		 "apply what `esq gateway manifests` prints, and check: kubectl -n %s get pods",
		 namespace);
	return NULL;
}

bool forward_stop(struct err *err)
{
	AUTO(free) char *dir = gateway_path(FOLDER);
	AUTO(close) int guard = owner_guard(dir, err);

	if (guard < 0)
		return false;
	if (!owner_is_alive(dir))
		return err_set(err, ERR_NOT_RUNNING, "no port is forwarded to a cluster");

	AUTO(cJSON_Delete) cJSON *running = read_description(err);

	return running && end_kubectl(dir, running, err);
}
