#include "serve/lifetime.h"

#include "sandbox/owner.h"
#include "sandbox/presence.h"
#include "util/clock.h"
#include "vm/jobs.h"
#include "vm/net/ports/ports.h"

/* Nothing tells us when a job ends, or when a silent client leaves. */
#define BUSY_CHECK_MS 10000

struct idleness {
	struct server *server;
	int64_t limit_ms;
	int64_t free_since; /* the start, or the first look after a busy one */
	bool was_busy;
	int64_t next_look;
};

static int64_t idle_deadline(const struct idleness *idle, struct vm *vm)
{
	int64_t request = server_last_use(idle->server);
	int64_t connection = ports_last_client(network_ports(vm_info(vm)->network));

	return MAX(idle->free_since, MAX(request, connection)) + idle->limit_ms;
}

/* If it has, *presence keeps newcomers out. Otherwise it sets the time of the next look. */
static bool has_run_out(struct idleness *idle, struct vm *vm, int *presence)
{
	AUTO(close) int vacancy = -1;
	bool is_due = now_ms() >= idle_deadline(idle, vm);
	int64_t jobless_ms = is_due ? vm_ms_without_jobs(vm) : INT64_MAX;
	bool is_busy = is_due && (!jobless_ms ||
				  !presence_is_vacant(server_owner(idle->server)->dir, &vacancy));

	if (idle->was_busy && !is_busy)
		idle->free_since = now_ms();
	idle->was_busy = is_busy;

	/* A job's result must not go with the sandbox just after it has come. */
	if (jobless_ms < idle->limit_ms)
		idle->free_since = MAX(idle->free_since, now_ms() - jobless_ms);

	/* Again, since a client may have come while the guest was asked. */
	idle->next_look =
		is_busy ? now_ms() + MIN(idle->limit_ms, BUSY_CHECK_MS) : idle_deadline(idle, vm);
	if (!is_due || is_busy || now_ms() < idle->next_look)
		return false;
	*presence = take_fd(&vacancy);
	return true;
}

static bool look(struct idleness *idle, int *presence)
{
	struct lease lease = { 0 };
	bool is_idle = server_lease(idle->server, &lease, &(struct err){ 0 }) &&
		       has_run_out(idle, lease.vm, presence);

	server_release(idle->server, &lease);
	return is_idle;
}

static int64_t deadline_after(int64_t ms)
{
	return ms ? now_ms() + ms : NO_DEADLINE;
}

bool serve_for_lifetime(struct server *server, const struct sandbox_spec *spec,
			struct ending *ending, struct err *err)
{
	int64_t end = deadline_after(spec->lifetime.ttl_ms);
	struct idleness idle = { server, spec->lifetime.idle_timeout_ms, now_ms(),
				 .next_look = deadline_after(spec->lifetime.idle_timeout_ms) };
	const char *limit = NULL;

	while (!limit) {
		enum server_event event = server_run(server, MIN(end, idle.next_look), err);

		if (event != SERVER_DUE)
			return event == SERVER_INTERRUPTED;
		if (now_ms() >= end)
			limit = "--ttl";
		else if (look(&idle, &ending->presence))
			limit = "--idle-timeout";
	}
	err_set(&ending->reason, ERR_INTERRUPTED, "the sandbox is stopping: its %s has run out",
		limit);
	report_note("%s", ending->reason.message);
	return true;
}
