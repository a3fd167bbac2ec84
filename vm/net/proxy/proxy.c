/* A proxy's start and end, and a thread for each connection. */
#include "vm/net/proxy/proxy_private.h"

#include "util/files.h"
#include "util/thread.h"
#include "vm/net/proxy/ca.h"
#include "vm/net/proxy/events.h"
#include "vm/net/proxy/grants.h"
#include "vm/net/proxy/secrets.h"

#define DEFAULT_CONNECT_MS 15000
#define DEFAULT_IDLE_MS 300000

struct proxy *proxy_new(const struct proxy_config *config, struct err *err)
{
	struct upstreams *upstreams = upstreams_new(config, err);

	if (!upstreams)
		return NULL;

	struct proxy *proxy = xcalloc(1, sizeof(*proxy));

	proxy->config = *config;
	if (!config->connect_ms)
		proxy->config.connect_ms = DEFAULT_CONNECT_MS;
	if (!config->idle_ms)
		proxy->config.idle_ms = DEFAULT_IDLE_MS;
	proxy->upstreams = upstreams;
	proxy->events = event_log_new();
	proxy->policy = policy_retain(config->policy);
	grants_add(&proxy->grants, proxy->policy);
	pthread_mutex_init(&proxy->ca_lock, NULL);
	pthread_mutex_init(&proxy->edit_lock, NULL);
	pthread_mutex_init(&proxy->lock, NULL);
	return proxy;
}

void proxy_free(struct proxy *proxy)
{
	if (!proxy)
		return;
	for (struct slot *slot = proxy->slots; slot < proxy->slots + SLOT_COUNT; slot++) {
		pthread_mutex_lock(&proxy->lock);
		bool has_thread = slot->state != SLOT_FREE;

		slot_cancel(slot);
		pthread_mutex_unlock(&proxy->lock);
		if (has_thread)
			pthread_join(slot->thread, NULL);
	}
	upstreams_free(proxy->upstreams);
	event_log_free(proxy->events);
	ca_close(proxy->ca);
	policy_release(proxy->policy);
	strlist_release(&proxy->grants);
	pthread_mutex_destroy(&proxy->ca_lock);
	pthread_mutex_destroy(&proxy->edit_lock);
	pthread_mutex_destroy(&proxy->lock);
	free(proxy);
}

static void *run_slot(void *argument)
{
	struct slot *slot = argument;
	struct proxy *proxy = slot->session.proxy;

	session_serve(&slot->session);
	pthread_mutex_lock(&proxy->lock);
	close_fd(&slot->session.fd);
	slot->state = SLOT_DONE;
	pthread_mutex_unlock(&proxy->lock);
	return NULL;
}

/* At the limit, the connection that has been idle for longest makes room. */
static struct slot *find_slot(struct proxy *proxy)
{
	struct slot *unused = NULL;
	struct slot *idlest = NULL;
	int64_t idlest_since = INT64_MAX;
	size_t open = 0;

	for (struct slot *slot = proxy->slots; slot < proxy->slots + SLOT_COUNT; slot++) {
		if (slot->state == SLOT_DONE) {
			pthread_join(slot->thread, NULL);
			slot->state = SLOT_FREE;
		}
		if (slot->state == SLOT_FREE)
			unused = slot;
		if (slot->state == SLOT_FREE || slot->session.cancelled ||
		    slot->session.is_within_guest)
			continue;
		open++;

		int64_t since = slot->session.idle_since;

		if (since && since < idlest_since) {
			idlest = slot;
			idlest_since = since;
		}
	}
	if (open < PROXY_CONNECTION_LIMIT)
		return unused;
	if (!idlest || !unused)
		return NULL;
	slot_cancel(idlest);
	return unused;
}

static bool start_session(struct proxy *proxy, int socket, struct err *err)
{
	struct slot *slot = find_slot(proxy);

	if (!slot)
		return err_set(err, ERR_BUSY, "%d connections are in use", PROXY_CONNECTION_LIMIT);
	slot->session = (struct session){
		.proxy = proxy,
		.upstreams = proxy->upstreams,
		.connect_ms = proxy->config.connect_ms,
		.idle_ms = proxy->config.idle_ms,
		.guest = proxy->guest,
		.fd = socket,
	};
	if (!thread_create(&slot->thread, run_slot, slot, err))
		return false;
	slot->state = SLOT_RUNNING;
	return true;
}

static void refuse(int socket, const struct err *why)
{
	AUTO(free) char *body = xasprintf("503 Service Unavailable\nesq: %s\n", why->message);
	AUTO(free) char *answer = xasprintf("HTTP/1.1 503 Service Unavailable\r\n"
					    "Content-Type: text/plain\r\nContent-Length: %zu\r\n"
					    "Retry-After: 1\r\nConnection: close\r\n\r\n%s",
					    strlen(body), body);

	send(socket, answer, strlen(answer), 0);
	close(socket);
}

void proxy_set_guest(struct proxy *proxy, struct guest_dialer guest)
{
	pthread_mutex_lock(&proxy->lock);
	proxy->guest = guest;
	pthread_mutex_unlock(&proxy->lock);
}

void proxy_serve(struct proxy *proxy, int socket)
{
	struct err why;

	set_nonblocking(socket);
	pthread_mutex_lock(&proxy->lock);
	bool started = start_session(proxy, socket, &why);
	pthread_mutex_unlock(&proxy->lock);
	if (!started)
		refuse(socket, &why);
}
