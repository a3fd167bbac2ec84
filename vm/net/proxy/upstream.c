#include "vm/net/proxy/upstream.h"

#include <poll.h>

#include "util/clock.h"
#include "util/lazy.h"
#include "util/os.h"
#include "vm/net/proxy/company.h"
#include "vm/net/proxy/trust.h"

#define IDLE_LIMIT 32
#define ADDRESS_LIFE_MS 60000
#define CURL_CODE_TOO_LARGE 100

/* A plain client that has closed its sending side may still be reading, or may be gone. */
#define HALF_CLOSED_GRACE_MS 3000

/* On macOS, libcurl does not wake for the hang-up of a socket that is not being read. */
#define HANGUP_CHECK_MS 500

struct upstreams {
	struct company_proxy company;
	struct trust *trust;
	resolver_fn *resolver;

	pthread_mutex_t lock;
	const struct policy *policy;
	struct upstream *idle[IDLE_LIMIT]; /* oldest first */
	size_t idle_count;
};

struct upstream {
	struct upstreams *owner;
	struct policy *policy;
	const struct rule *rule;
	struct origin origin;
	const char *company_proxy;
	CURL *curl;
	CURLM *multi;
	struct curl_slist *resolved; /* the permitted addresses, for CURLOPT_RESOLVE */
	int64_t addresses_fixed_until;
	struct trust_check trust;
	bool reusable;
	char error[CURL_ERROR_SIZE];
};

struct upstreams *upstreams_new(const struct proxy_config *config, struct err *err)
{
	struct upstreams settings = {
		.resolver = config->resolver ? config->resolver : system_resolver,
		.policy = config->policy,
	};

	if (!company_proxy_read(config->upstream_proxy, &settings.company, err) ||
	    !(settings.trust = trust_new(config->upstream_ca, err)))
		return NULL;

	struct upstreams *upstreams = xmalloc(sizeof(*upstreams));

	*upstreams = settings;
	pthread_mutex_init(&upstreams->lock, NULL);
	return upstreams;
}

static void upstream_free(struct upstream *upstream)
{
	curl_multi_remove_handle(upstream->multi, upstream->curl);
	curl_easy_cleanup(upstream->curl);
	curl_multi_cleanup(upstream->multi);
	curl_slist_free_all(upstream->resolved);
	policy_release(upstream->policy);
	free(upstream);
}

void upstreams_set_policy(struct upstreams *upstreams, const struct policy *policy)
{
	pthread_mutex_lock(&upstreams->lock);
	upstreams->policy = policy;
	while (upstreams->idle_count)
		upstream_free(upstreams->idle[--upstreams->idle_count]);
	pthread_mutex_unlock(&upstreams->lock);
}

void upstreams_free(struct upstreams *upstreams)
{
	if (!upstreams)
		return;
	upstreams_set_policy(upstreams, NULL);
	trust_free(upstreams->trust);
	pthread_mutex_destroy(&upstreams->lock);
	free(upstreams);
}

static struct upstream *remove_idle(struct upstreams *upstreams, size_t index)
{
	struct upstream *removed = upstreams->idle[index];

	for (upstreams->idle_count--; index < upstreams->idle_count; index++)
		upstreams->idle[index] = upstreams->idle[index + 1];
	return removed;
}

static struct upstream *take_idle(struct upstreams *upstreams, const struct exchange *exchange)
{
	struct upstream *found = NULL;

	pthread_mutex_lock(&upstreams->lock);
	for (size_t i = upstreams->idle_count; i-- && !found;)
		if (upstreams->idle[i]->rule == exchange->rule &&
		    streq(upstreams->idle[i]->origin.text, exchange->origin.text))
			found = remove_idle(upstreams, i);
	pthread_mutex_unlock(&upstreams->lock);
	return found;
}

void upstream_close(struct upstream *upstream)
{
	struct upstreams *upstreams = upstream->owner;
	struct upstream *surplus = upstream;

	if (upstream->reusable) {
		curl_multi_remove_handle(upstream->multi, upstream->curl);
		curl_easy_reset(upstream->curl);
	}
	pthread_mutex_lock(&upstreams->lock);
	if (upstream->reusable && upstream->policy == upstreams->policy) {
		surplus = upstreams->idle_count == IDLE_LIMIT ? remove_idle(upstreams, 0) : NULL;
		upstreams->idle[upstreams->idle_count++] = upstream;
	}
	pthread_mutex_unlock(&upstreams->lock);
	if (surplus)
		upstream_free(surplus);
}

static void start_curl(void)
{
	curl_global_init(CURL_GLOBAL_DEFAULT);
}

static struct upstream *upstream_new(struct upstreams *upstreams, struct exchange *exchange)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	struct err err = { 0 };

	if (!lazy_load(LAZY_SSL, &err) || !lazy_load(LAZY_CURL, &err)) {
		exchange_fail_because(exchange, FAILURE_PROXY, "%s", err.message);
		return NULL;
	}
	pthread_once(&once, start_curl);

	struct upstream *upstream = xmalloc(sizeof(*upstream));

	*upstream = (struct upstream){
		.owner = upstreams,
		.policy = policy_retain(exchange->policy),
		.rule = exchange->rule,
		.origin = exchange->origin,
		.company_proxy =
			company_proxy_for(&upstreams->company, exchange->rule, &exchange->origin),
		.curl = curl_easy_init(),
		.multi = curl_multi_init(),
		.trust = { upstreams->trust },
	};
	if (upstream->curl && upstream->multi)
		return upstream;
	upstream_free(upstream);
	exchange_fail(exchange, FAILURE_PROXY);
	return NULL;
}

static bool find_addresses(struct upstream *upstream, struct exchange *exchange,
			   struct address_list *list)
{
	const char *host = upstream->origin.host;

	if (!resolve(upstream->owner->resolver, host, exchange->wire->fd,
		     now_ms() + exchange->connect_ms, list))
		return exchange_fail_because(exchange, FAILURE_TIMEOUT,
					     "the lookup of %s got no answer", host);
	if (!list->count) {
		exchange_fail_because(exchange, FAILURE_DENIED, "the host cannot resolve %s", host);
		return err_hint(&exchange->why, "behind a company proxy, use --upstream-proxy");
	}
	address_filter(&upstream->rule->addresses, list);
	if (list->count)
		return true;
	exchange_fail_because(exchange, FAILURE_DENIED, "%s has no address that its rule permits",
			      upstream->origin.text);
	return err_hint(&exchange->why, "a private address needs allowCidrs or allowPrivate");
}

static bool fix_addresses(struct upstream *upstream, struct exchange *exchange)
{
	const struct origin *origin = &upstream->origin;
	AUTO(buf_release) struct buf entry = { 0 };
	struct address_list list = { 0 };

	if (now_ms() < upstream->addresses_fixed_until ||
	    (upstream->company_proxy && !origin->is_address))
		return true;
	if (!find_addresses(upstream, exchange, &list))
		return false;
	upstream->addresses_fixed_until = now_ms() + ADDRESS_LIFE_MS;
	if (origin->is_address)
		return true;
	buf_printf(&entry, "%s:%u", origin->host, origin->port);
	for (size_t i = 0; i < list.count; i++)
		buf_printf(&entry, address_is_v4(&list.items[i]) ? "%c%s" : "%c[%s]", i ? ',' : ':',
			   address_format(&list.items[i]).text);
	curl_slist_free_all(upstream->resolved);
	upstream->resolved = curl_slist_append(NULL, entry.data);
	curl_easy_setopt(upstream->curl, CURLOPT_RESOLVE, upstream->resolved);
	return true;
}

/* The last word on where a connection goes, whatever libcurl made of the name. */
static curl_socket_t open_socket(void *context, curlsocktype purpose, struct curl_sockaddr *to)
{
	const struct upstream *upstream = context;
	struct address address;

	(void)purpose;
	if (!upstream->company_proxy && !(address_from_socket(&to->addr, &address) &&
					  address_permitted(&upstream->rule->addresses, &address)))
		return CURL_SOCKET_BAD;
	return os_socket(to->family);
}

static void configure(struct upstream *upstream, const struct exchange *exchange)
{
	const struct origin *origin = &upstream->origin;
	CURL *curl = upstream->curl;
	AUTO(free)
	char *url = xasprintf("%s://%s/", origin->scheme == SCHEME_HTTPS ? "https" : "http",
			      origin_authority(origin));

	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(curl, CURLOPT_SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)exchange->connect_ms);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)(64 * KIB));
	curl_easy_setopt(curl, CURLOPT_OPENSOCKETFUNCTION, open_socket);
	curl_easy_setopt(curl, CURLOPT_OPENSOCKETDATA, upstream);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, upstream->error);

	/* Empty strings, or libcurl would follow the host's variables. */
	curl_easy_setopt(curl, CURLOPT_PROXY,
			 upstream->company_proxy ? upstream->company_proxy : "");
	curl_easy_setopt(curl, CURLOPT_NOPROXY, "");
	curl_easy_setopt(curl, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
	trust_apply(&upstream->trust, curl);
}

struct upstream *upstream_open(struct upstreams *upstreams, struct exchange *exchange)
{
	struct upstream *upstream = exchange->is_websocket ? NULL : take_idle(upstreams, exchange);

	if (!upstream && !(upstream = upstream_new(upstreams, exchange)))
		return NULL;
	upstream->reusable = false;
	configure(upstream, exchange);
	if (fix_addresses(upstream, exchange))
		return upstream;
	upstream_free(upstream);
	return NULL;
}

CURL *upstream_handle(const struct upstream *upstream)
{
	return upstream->curl;
}

bool upstream_needs_whole_url(const struct upstream *upstream)
{
	return upstream->company_proxy && !skip_prefix(upstream->company_proxy, "socks") &&
	       upstream->origin.scheme == SCHEME_HTTP;
}

static enum failure failure_for(const struct exchange *exchange, CURLcode code)
{
	if (code == CURLE_PEER_FAILED_VERIFICATION)
		return FAILURE_UPSTREAM_CERTIFICATE;
	if (code == CURLE_OPERATION_TIMEDOUT)
		return FAILURE_TIMEOUT;
	if (code == CURLE_BAD_CONTENT_ENCODING)
		return FAILURE_UPSTREAM_COMPRESSION;

	/* How libcurl reports a header line over its own limit, before 8.6 and from then on. */
	if (!exchange->status && (code == CURLE_OUT_OF_MEMORY || code == CURL_CODE_TOO_LARGE))
		return FAILURE_UPSTREAM_HEAD_SIZE;
	return FAILURE_UPSTREAM;
}

static bool explain(const struct upstream *upstream, struct exchange *exchange, CURLcode code)
{
	const char *origin = upstream->origin.text;
	const char *cause = *upstream->error ? upstream->error : curl_easy_strerror(code);

	/* The guest is told, and libcurl's own words may quote the URL with its password. */
	if (code == CURLE_COULDNT_RESOLVE_PROXY) {
		exchange_fail_because(
			exchange, FAILURE_UPSTREAM,
			"the upstream proxy's URL is malformed, or its name is unknown");
		return err_hint(&exchange->why, "check --upstream-proxy or ESQ_UPSTREAM_PROXY");
	}
	if (code == CURLE_PEER_FAILED_VERIFICATION && *upstream->trust.issuer) {
		exchange_fail_because(exchange, FAILURE_UPSTREAM_CERTIFICATE,
				      "cannot trust %s, whose certificate was issued by %s: %s",
				      origin, upstream->trust.issuer, cause);
		return err_hint(&exchange->why,
				"if that is your company's CA, name its file with --upstream-ca");
	}
	return exchange_fail_because(
		exchange, failure_for(exchange, code), "the request to %s failed%s: %s", origin,
		upstream->company_proxy ? " at or beyond the upstream proxy" : "", cause);
}

/* Waits for the server, and meanwhile notices a guest that leaves. */
static bool wait_for_server(struct upstream *upstream, struct exchange *exchange,
			    int64_t quiet_since, int64_t wake_at)
{
	struct wire *wire = exchange->wire;
	bool can_read = !wire->ended && wire->in.len < WIRE_BATCH;
	struct curl_waitfd guest = { wire->fd, can_read ? CURL_WAIT_POLLIN : 0 };
	bool may_be_gone = wire->ended && exchange->origin.scheme != SCHEME_TCP;
	int64_t patience = !may_be_gone ? exchange->idle_ms : wire->tls ? 0 : HALF_CLOSED_GRACE_MS;
	int timeout = ms_until(quiet_since + patience);

	if (!timeout)
		return exchange_fail(exchange, may_be_gone ? FAILURE_CLIENT_GONE : FAILURE_TIMEOUT);
	if (wake_at != NO_DEADLINE)
		timeout = MIN(timeout, ms_until(wake_at));
	if (!can_read)
		timeout = MIN(timeout, HANGUP_CHECK_MS);
	if (curl_multi_poll(upstream->multi, &guest, 1, timeout, NULL) != CURLM_OK)
		return exchange_fail(exchange, FAILURE_PROXY);
	if (*exchange->cancelled || (!can_read && os_poll(&(struct pollfd){ wire->fd }, 1, 0) > 0))
		return exchange_fail(exchange, FAILURE_CLIENT_GONE);
	if (can_read && guest.revents)
		wire_receive(wire);
	return true;
}

static bool run(struct upstream *upstream, struct exchange *exchange,
		const struct progress *progress)
{
	int64_t quiet_since = now_ms();
	int running = 1;

	curl_multi_add_handle(upstream->multi, upstream->curl);
	for (;;) {
		uint64_t before = progress->activity;

		if (*exchange->cancelled ||
		    curl_multi_perform(upstream->multi, &running) != CURLM_OK)
			return exchange_fail(exchange, FAILURE_PROXY);
		if (!running)
			break;

		/* While bytes come, gather them; the moment they pause, pass them on. */
		if (progress->activity != before) {
			quiet_since = now_ms();
			continue;
		}

		int64_t wake_at =
			progress->on_pause ? progress->on_pause(progress->context) : NO_DEADLINE;

		if (wire_unsent(exchange->wire)) {
			if (!exchange_flush(exchange))
				return false;
			quiet_since = now_ms();
		}
		if (!wait_for_server(upstream, exchange, quiet_since, wake_at))
			return false;
		if (exchange->awaits_body)
			curl_easy_pause(upstream->curl, CURLPAUSE_CONT);
	}

	const CURLMsg *message = curl_multi_info_read(upstream->multi, &running);
	CURLcode code = message ? message->data.result : CURLE_FAILED_INIT;

	return !exchange->failure && (code == CURLE_OK || explain(upstream, exchange, code));
}

bool upstream_transfer(struct upstream *upstream, struct exchange *exchange,
		       const struct progress *progress)
{
	upstream->reusable = run(upstream, exchange, progress);
	return upstream->reusable;
}

int upstream_connect(struct upstream *upstream, struct exchange *exchange)
{
	curl_socket_t fd = CURL_SOCKET_BAD;

	curl_easy_setopt(upstream->curl, CURLOPT_CONNECT_ONLY, 1L);
	curl_easy_setopt(upstream->curl, CURLOPT_HTTPPROXYTUNNEL, 1L);
	if (!run(upstream, exchange, &(struct progress){ 0 }))
		return -1;
	curl_easy_getinfo(upstream->curl, CURLINFO_ACTIVESOCKET, &fd);
	if (fd == CURL_SOCKET_BAD)
		exchange_fail(exchange, FAILURE_UPSTREAM);
	return fd;
}
