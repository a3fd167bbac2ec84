#include "serve/gateway/kubernetes/api.h"

#include <curl/curl.h>
#include <poll.h>
#include <sodium.h>

#include "serve/gateway/documents.h"
#include "util/clock.h"
#include "util/files.h"
#include "util/lazy.h"
#include "util/text.h"
#include "util/thread.h"

#define ACCOUNT "/var/run/secrets/kubernetes.io/serviceaccount"
#define CALLS_AT_ONCE 32
#define CONNECT_SECONDS 10L
#define CALL_SECONDS 60L
#define STREAM_SECONDS 180L
#define FIRST_RETRY_MS 100

DEFINE_AUTO(curl_easy_cleanup, CURL *)
DEFINE_AUTO(curl_slist_free_all, struct curl_slist *)

static char *base_url, *ca_file, *token_file;

/* Each handle keeps its connection. */
static struct monitor handles;
static CURL *idle[CALLS_AT_ONCE];
static size_t idle_count;

struct exchange {
	CURL *curl;
	long status; /* 0 if there was no whole reply */
	struct buf reply;
	bool (*take)(const char *data, size_t len, void *context);
	void *context;
};

static bool read_word(const char *path, struct buf *word, struct err *err)
{
	if (!read_file(path, 64 * KIB, word, err))
		return false;
	buf_truncate(word, strcspn(buf_str(word), " \r\n"));
	return true;
}

bool api_open(struct err *err)
{
	const char *host = given_or_env(NULL, "KUBERNETES_SERVICE_HOST");
	const char *port = given_or_env(NULL, "KUBERNETES_SERVICE_PORT");
	const char *other = given_or_env(NULL, "ESQ_KUBERNETES_ACCOUNT");
	AUTO(free) char *namespace_file = path_join(other ? other : ACCOUNT, "namespace");
	AUTO(buf_release) struct buf namespace = { 0 };

	if (!host || !port) {
		err_set(err, ERR_USAGE, "--kubernetes works only in a pod");
		return err_hint(err, "apply what `esq gateway manifests` prints");
	}
	if (!read_word(namespace_file, &namespace, err) || !lazy_load(LAZY_CURL, err))
		return false;
	base_url = xasprintf(strchr(host, ':') ? "https://[%s]:%s/api/v1/namespaces/%s"
					       : "https://%s:%s/api/v1/namespaces/%s",
			     host, port, buf_str(&namespace));
	ca_file = path_join(other ? other : ACCOUNT, "ca.crt");
	token_file = path_join(other ? other : ACCOUNT, "token");
	monitor_init(&handles);
	while (idle_count < CALLS_AT_ONCE)
		if (!(idle[idle_count++] = curl_easy_init()))
			return err_set(err, ERR_FAILED, "cannot start libcurl");
	return true;
}

char *api_escape(const char *text)
{
	char *escaped = curl_easy_escape(NULL, text, 0);
	char *copy = xstrdup(escaped ? escaped : "");

	curl_free(escaped);
	return copy;
}

static size_t receive(char *data, size_t size, size_t count, void *context)
{
	struct exchange *exchange = context;
	size_t len = size * count;
	long status = 0;

	curl_easy_getinfo(exchange->curl, CURLINFO_RESPONSE_CODE, &status);
	if (exchange->take && status == 200)
		return exchange->take(data, len, exchange->context) ? len : 0;
	if (len > API_REPLY_MAX - exchange->reply.len)
		return 0;
	buf_add(&exchange->reply, data, len);
	return len;
}

/* The token is read each time, since the kubelet replaces it. */
static bool exchange_once(struct exchange *exchange, const char *method, const char *path,
			  const struct buf *body, struct err *err)
{
	AUTO(free) char *url = path_join(base_url, path);
	AUTO(buf_release) struct buf token = { 0 };
	AUTO(curl_slist_free_all) struct curl_slist *fields = curl_slist_append(
		NULL, streq(method, "PATCH") ? "Content-Type: application/merge-patch+json"
					     : "Content-Type: application/json");
	CURL *curl = exchange->curl;

	exchange->status = 0;
	buf_truncate(&exchange->reply, 0);
	if (!read_word(token_file, &token, err))
		return false;
	curl_easy_reset(curl);
	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_PROXY, "");
	curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file);
	curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
	curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, buf_str(&token));
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "esq/" ESQ_VERSION);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT, exchange->take ? STREAM_SECONDS : CALL_SECONDS);
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, fields);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
	if (body->len)
		curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body->data);

	CURLcode code = curl_easy_perform(curl);

	if (code)
		return err_set(err, ERR_FAILED, "no whole answer came from Kubernetes: %s",
			       curl_easy_strerror(code));
	curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &exchange->status);
	return true;
}

/* Returns whether another try may go better. */
static bool explain(const struct exchange *exchange, const char *method, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *refusal =
		json_parse(buf_str(&exchange->reply), exchange->reply.len, err);
	const char *message = text_of(refusal, "message");
	long status = exchange->status;

	/* Counting against a quota can conflict too, which says nothing of the new object. */
	if (status == 409 &&
	    (!streq(method, "POST") || streq(text_of(refusal, "reason"), "AlreadyExists")))
		return err_outdated(err);
	if (status == 403 && strstr(message, "exceeded quota")) {
		err_set(err, ERR_BUSY,
			"the maximum number of concurrent sandboxes is reached: %.500s",
			strstr(message, "exceeded quota"));
		return err_hint(err, "kill one, or have the operator raise the quota");
	}
	err_set(err, status == 404 ? ERR_NOT_FOUND : ERR_FAILED, "Kubernetes answered %ld: %.700s",
		status, message);
	return status == 401 || status == 409 || status == 429 || status >= 500;
}

static int64_t asked_wait_ms(const struct exchange *exchange)
{
	curl_off_t seconds = 0;

	curl_easy_getinfo(exchange->curl, CURLINFO_RETRY_AFTER, &seconds);
	return MIN(seconds, STREAM_SECONDS) * 1000;
}

/* A write that is sent twice conflicts with itself, so none is applied twice. */
static cJSON *call_often(struct exchange *exchange, const char *method, const char *path,
			 const struct buf *body, int64_t deadline, struct err *err)
{
	for (uint32_t least = FIRST_RETRY_MS;; least *= 2) {
		struct err failure = { 0 };
		bool answered = exchange_once(exchange, method, path, body, &failure);

		if (answered && exchange->status / 100 == 2)
			return json_parse(buf_str(&exchange->reply), exchange->reply.len, err);

		bool may_pass = !answered || explain(exchange, method, &failure);
		int64_t wait_ms = MAX(least, asked_wait_ms(exchange)) + randombytes_uniform(least);

		if (!may_pass || wait_ms > ms_until(deadline)) {
			*err = failure;
			return NULL;
		}
		poll(NULL, 0, (int)wait_ms);
	}
}

cJSON *api_call(const char *method, const char *path, const cJSON *body, struct err *err)
{
	int64_t deadline = now_ms() + API_PATIENCE_MS;
	AUTO(buf_release) struct buf text = { 0 };
	struct exchange exchange = { 0 };

	if (body)
		json_print(&text, body);
	monitor_enter(&handles);
	while (!idle_count && monitor_wait(&handles, deadline))
		;
	exchange.curl = idle_count ? idle[--idle_count] : NULL;
	monitor_leave(&handles);
	if (!exchange.curl) {
		err_set(err, ERR_BUSY, "too many calls are waiting for Kubernetes");
		err_hint(err, "try again");
		return NULL;
	}

	cJSON *reply = call_often(&exchange, method, path, &text, deadline, err);

	buf_release(&exchange.reply);
	monitor_enter(&handles);
	idle[idle_count++] = exchange.curl;
	pthread_cond_signal(&handles.changed);
	monitor_leave(&handles);
	return reply;
}

bool api_stream(const char *path, bool (*take)(const char *data, size_t len, void *context),
		void *context, struct err *err)
{
	AUTO(curl_easy_cleanup) CURL *curl = curl_easy_init();
	struct exchange exchange = { curl, .take = take, .context = context };

	if (!curl)
		return err_set(err, ERR_FAILED, "cannot start libcurl");
	if (exchange_once(&exchange, "GET", path, &(struct buf){ 0 }, err) &&
	    exchange.status != 200) {
		explain(&exchange, "GET", err);
		poll(NULL, 0, (int)asked_wait_ms(&exchange));
	}
	buf_release(&exchange.reply);
	return exchange.status == 200;
}
