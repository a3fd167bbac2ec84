#include "vm/net/proxy/proxy.h"

#include "util/files.h"
#include "util/thread.h"
#include "vm/net/proxy/allow.h"
#include "vm/net/proxy/ca.h"
#include "vm/net/proxy/events.h"
#include "vm/net/proxy/grants.h"
#include "vm/net/proxy/secrets.h"
#include "vm/net/proxy/session.h"

#define DEFAULT_CONNECT_MS 15000
#define DEFAULT_IDLE_MS 300000

/* Cancelled connections no longer count against the limit, but take a moment to end. */
#define SLOT_COUNT (2 * PROXY_CONNECTION_LIMIT)

struct slot {
	enum {
		SLOT_FREE,
		SLOT_RUNNING,
		SLOT_DONE, /* its thread is still to be joined */
	} state;
	pthread_t thread;
	struct session session;
};

struct proxy {
	struct proxy_config config;
	struct upstreams *upstreams;
	struct event_log *events;

	pthread_mutex_t ca_lock;
	struct ca *ca;

	pthread_mutex_t edit_lock; /* taken before lock */
	struct strlist grants;

	pthread_mutex_t lock; /* never held while blocking */
	struct policy *policy;
	struct slot slots[SLOT_COUNT];
};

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

static void cancel(struct slot *slot)
{
	if (slot->state != SLOT_RUNNING)
		return;
	slot->session.cancelled = true;
	shutdown(slot->session.fd, SHUT_RDWR);
}

void proxy_free(struct proxy *proxy)
{
	if (!proxy)
		return;
	for (struct slot *slot = proxy->slots; slot < proxy->slots + SLOT_COUNT; slot++) {
		pthread_mutex_lock(&proxy->lock);
		bool has_thread = slot->state != SLOT_FREE;

		cancel(slot);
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
		if (slot->state == SLOT_FREE || slot->session.cancelled)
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
	cancel(idlest);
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

struct ca *proxy_ca(struct proxy *proxy, struct err *err)
{
	pthread_mutex_lock(&proxy->ca_lock);
	if (!proxy->ca)
		proxy->ca = ca_open(proxy->config.ca_file, err);

	struct ca *ca = proxy->ca;

	pthread_mutex_unlock(&proxy->ca_lock);
	return ca;
}

struct event_log *proxy_events(struct proxy *proxy)
{
	return proxy->events;
}

struct policy *proxy_policy(struct proxy *proxy)
{
	pthread_mutex_lock(&proxy->lock);
	struct policy *policy = policy_retain(proxy->policy);
	pthread_mutex_unlock(&proxy->lock);
	return policy;
}

static void install(struct proxy *proxy, struct policy *policy, bool close_connections)
{
	upstreams_set_policy(proxy->upstreams, policy);
	pthread_mutex_lock(&proxy->lock);
	struct policy *old = proxy->policy;

	proxy->policy = policy_retain(policy);
	for (size_t i = 0; close_connections && i < SLOT_COUNT; i++)
		cancel(&proxy->slots[i]);
	pthread_mutex_unlock(&proxy->lock);
	policy_release(old);
}

static bool same_guest_env(const struct policy *one, const struct policy *other)
{
	const cJSON *a = json_get(one->document, "guestEnv");
	const cJSON *b = json_get(other->document, "guestEnv");

	return (!cJSON_GetArraySize(a) && !cJSON_GetArraySize(b)) || cJSON_Compare(a, b, true);
}

static bool replace(struct proxy *proxy, struct policy *policy, bool trusted, struct err *err)
{
	if (!same_guest_env(proxy->policy, policy)) {
		err_set(err, ERR_INVALID, "guestEnv cannot change while the sandbox runs");
		return err_hint(err, "send it back unchanged, or restart with a new policy file");
	}
	if ((!trusted && !grants_cover(&proxy->grants, policy, err)) || !secrets_check(policy, err))
		return false;
	if (trusted) {
		strlist_release(&proxy->grants);
		grants_add(&proxy->grants, policy);
	}
	install(proxy, policy, true);
	return true;
}

bool proxy_replace_policy(struct proxy *proxy, const cJSON *document, bool trusted, struct err *err)
{
	AUTO(policy_release) struct policy *policy = policy_parse(document, NULL, err);

	pthread_mutex_lock(&proxy->edit_lock);
	bool replaced = policy && replace(proxy, policy, trusted, err);
	pthread_mutex_unlock(&proxy->edit_lock);
	return replaced;
}

static bool widen(struct proxy *proxy, const cJSON *document, struct err *err)
{
	AUTO(policy_release) struct policy *policy = policy_parse(document, NULL, err);

	if (!policy)
		return false;
	secrets_collect(proxy->policy, &policy->secrets_seen);
	grants_add(&proxy->grants, policy);
	install(proxy, policy, false);
	return true;
}

bool proxy_allow(struct proxy *proxy, const char *words, struct err *err)
{
	pthread_mutex_lock(&proxy->edit_lock);
	AUTO(cJSON_Delete) cJSON *document = cJSON_Duplicate(proxy->policy->document, true);
	bool allowed = allow_add(document, words, err) && widen(proxy, document, err);
	pthread_mutex_unlock(&proxy->edit_lock);
	return allowed;
}

bool proxy_deny(struct proxy *proxy, const char *words, struct err *err)
{
	pthread_mutex_lock(&proxy->edit_lock);
	AUTO(cJSON_Delete) cJSON *document = cJSON_Duplicate(proxy->policy->document, true);
	AUTO(policy_release) struct policy *policy = allow_remove(document, words, false, err)
							     ? policy_parse(document, NULL, err)
							     : NULL;

	if (policy) {
		secrets_collect(proxy->policy, &policy->secrets_seen);
		strlist_release(&proxy->grants);
		grants_add(&proxy->grants, policy);
		install(proxy, policy, true);
	}
	pthread_mutex_unlock(&proxy->edit_lock);
	return policy;
}

bool proxy_add_credential(struct proxy *proxy, const char *url, const cJSON *credential,
			  const char *secret, struct err *err)
{
	pthread_mutex_lock(&proxy->edit_lock);
	AUTO(cJSON_Delete) cJSON *document = cJSON_Duplicate(proxy->policy->document, true);
	bool added = allow_add_credential(document, url, credential, err) &&
		     secret_provide(json_string(json_get(credential, "secretEnv")), secret, err) &&
		     widen(proxy, document, err);
	pthread_mutex_unlock(&proxy->edit_lock);
	return added;
}
