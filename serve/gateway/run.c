#include "serve/gateway/run.h"

#include <signal.h>

#include "sandbox/spec_vm.h"
#include "sandbox/start.h"
#include "serve/gateway/admission.h"
#include "serve/gateway/backend.h"
#include "serve/gateway/errors.h"
#include "serve/gateway/keys.h"
#include "serve/gateway/network_rules.h"
#include "serve/http/listener.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/os.h"
#include "vm/net/proxy/address.h"

#define TICK_MS 100
#define STOP_WAIT_MS 30000
#define CLAIM_WAIT_MS 10000
#define DESCRIPTION_FILE "running.json"
#define PID_FILE "pid"

static volatile sig_atomic_t interrupted;

static void on_signal(int signal)
{
	interrupted = signal;
}

bool gateway_open(struct err *err)
{
	return (gateway.dir = store_state_path("gateway", err)) && make_dirs(gateway.dir, err);
}

bool gateway_read_settings(struct err *err)
{
	const struct store_options options = spec_store_options(&gateway.base);
	AUTO(store_close) struct store store = { 0 };

	if (!store_open(&store, &options, err))
		return false;
	strlist_add_all(&gateway.host_folders, STRINGS(store.state, store.cache, store.wheel_dir));
	strlist_add_all(&gateway.host_folders, STRINGS(gateway.base.grants.upstream_ca));
	return network_rules_open(err);
}

/* Sets gateway.port, if that was 0. */
static int open_port(struct err *err)
{
	struct address address;
	union socket_address place;

	address_parse(gateway.address, &address);

	socklen_t len = address_to_socket(&address, gateway.port, &place);
	AUTO(close) int socket = os_socket(place.any.sa_family);

	if (socket < 0 || !os_bind(socket, &place.any, len) || listen(socket, SOMAXCONN) < 0 ||
	    getsockname(socket, &place.any, &len) < 0) {
		err_sys(err, errno, "cannot listen on port %u of %s", gateway.port,
			gateway.address);
		err_hint(err, "choose another with --port N, or any free one with --port 0");
		return -1;
	}
	gateway.port = ntohs(address_is_v4(&address) ? place.v4.sin_port : place.v6.sin6_port);
	return take_fd(&socket);
}

/* Adds the port to a domain that has none, and makes the URL from the one that was given. */
static cJSON *describe_gateway(void)
{
	bool is_any = streq(gateway.address, "0.0.0.0") || streq(gateway.address, "::");
	AUTO(free) char *given = take_ptr(&gateway.domain);
	AUTO(free) char *place =
		xasprintf(strchr(gateway.address, ':') && !is_any ? "[%s]:%u" : "%s:%u",
			  is_any ? "127.0.0.1" : gateway.address, gateway.port);
	cJSON *description = cJSON_CreateObject();

	gateway.domain = given && strchr(given, ':')
				 ? xstrdup(given)
				 : xasprintf("%s:%u", given ? given : "localhost", gateway.port);

	AUTO(free) char *url = xasprintf("http%s://%s", gateway.tls_certificate ? "s" : "",
					 given ? gateway.domain : place);

	json_add_string(description, "url", url);
	json_add_string(description, "domain", gateway.domain);
	json_add_int(description, "pid", getpid());
	return description;
}

static int publish(const cJSON *description, struct err *err)
{
	AUTO(free) char *path = gateway_path(DESCRIPTION_FILE);
	AUTO(free) char *pid_path = gateway_path(PID_FILE);

	if (!json_write_file(path, description, err))
		return -1;

	int mark = owner_mark(pid_path);

	if (mark < 0)
		err_sys(err, errno, "cannot lock %s", pid_path);
	return mark;
}

bool gateway_run(struct owner *owner,
		 bool (*on_ready)(struct owner *owner, const cJSON *description, struct err *err),
		 struct err *err)
{
	const struct site site = { .find_route = gateway_admit,
				   .reply_error = gateway_reply_error,
				   .tls_certificate = gateway.tls_certificate,
				   .tls_key = gateway.tls_key };

	reap_owners();
	if (!tokens_open(err) || !gateway_read_settings(err))
		return false;

	AUTO(close) int socket = open_port(err);
	AUTO(cJSON_Delete) cJSON *description = describe_gateway();

	if (socket < 0 || !gateway.backend->open(err))
		return false;
	for (const int *each = (const int[]){ SIGINT, SIGTERM, SIGHUP, 0 }; *each; each++)
		if (signal(*each, on_signal) == SIG_IGN && *each == SIGHUP)
			signal(SIGHUP, SIG_IGN);

	struct listener *listener = listener_start(site, take_fd(&socket), false, err);
	AUTO(close) int pid_lock = listener ? publish(description, err) : -1;
	bool served = pid_lock >= 0 && on_ready(owner, description, err);

	for (; served && !interrupted; poll(NULL, 0, TICK_MS))
		gateway.backend->tick();
	listener_stop(listener);
	gateway.backend->close();
	return served;
}

static pid_t running_pid(void)
{
	AUTO(free) char *path = gateway_path(PID_FILE);

	return owner_marked_by(path);
}

/* A child of a killed gateway has its lock until it has begun its own program. */
struct owner *gateway_claim(struct err *err)
{
	for (int64_t deadline = now_ms() + CLAIM_WAIT_MS;; poll(NULL, 0, TICK_MS)) {
		struct owner *owner = owner_claim(gateway.dir, err);

		if (owner || err->kind != ERR_CONFLICT || running_pid() > 0 || now_ms() > deadline)
			return owner;
	}
}

cJSON *gateway_find_running(void)
{
	AUTO(free) char *path = gateway_path(DESCRIPTION_FILE);

	return running_pid() > 0 ? json_read_file(path, MIB, &(struct err){ 0 }) : NULL;
}

bool gateway_stop(struct err *err)
{
	AUTO(close) int lock = owner_open_lock(gateway.dir);
	pid_t pid = running_pid();

	if (pid <= 0)
		return err_set(err, ERR_NOT_RUNNING, "no gateway is running");

	/* A kill harms no sandbox, and a request may take long. */
	for (const int *each = (const int[]){ SIGTERM, SIGKILL, 0 }; *each; each++) {
		if (running_pid() == pid)
			kill(pid, *each);
		if (owner_wait_for_end(lock, now_ms() + STOP_WAIT_MS))
			return true;
	}
	return err_set(err, ERR_TIMEOUT, "the gateway, process %d, has not ended", (int)pid);
}
