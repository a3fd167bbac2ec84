#include "image/portable/s3.h"

/* What replaces CURLOPT_PROTOCOLS came after Ubuntu 22.04's libcurl. */
#define CURL_DISABLE_DEPRECATION

#include <curl/curl.h>
#include <poll.h>
#include <pthread.h>
#include <sodium.h>

#include "image/fetch/download.h"
#include "image/portable/s3_reply.h"
#include "image/sha256.h"
#include "util/lazy.h"
#include "util/report.h"
#include "util/text.h"

#define S3_TRIES 6
#define FIRST_RETRY_MS 100
#define MAX_RETRY_MS 4000
#define CONNECT_SECONDS 15L

/* A relay does the trying itself. If it has gone, the work soon has to pass to another. */
#define RELAY_TRIES 2
#define RELAY_CONNECT_SECONDS 4L

#define STALL_SECONDS 60L
#define STALL_BYTES_PER_SECOND 1024L
#define DELETE_SECONDS 10L
#define MAX_ERROR_REPLY (64 * KIB)
#define MAX_LISTING_PAGE (4 * MIB)
#define MAX_LISTING_PAGES 10000
#define MAX_IDLE_HANDLES 16

/* Before this, libcurl signs only the host without its port, the date and the content's type. */
#define CURL_THAT_SIGNS_ALL 0x075600

DEFINE_AUTO(curl_easy_cleanup, CURL *)
DEFINE_AUTO(curl_url_cleanup, CURLU *)
DEFINE_AUTO(curl_slist_free_all, struct curl_slist *)
DEFINE_AUTO(curl_free, char *)

struct s3 {
	char *location;
	char *bucket_url;
	char *prefix; /* empty, or with a final slash */
	char *signing;
	char *key_id, *secret, *token;
	char *bare_host; /* NULL unless the Host field has to match an old libcurl's signature */
	bool is_relay;
	pthread_mutex_t mutex;
	CURL *idle[MAX_IDLE_HANDLES]; /* each keeps its connection */
	size_t idle_count;
};

static bool read_location(struct s3 *s3, char **bucket, struct err *err)
{
	AUTO(free) char *words = xstrdup(s3->location + strlen(S3_SCHEME));
	AUTO(buf_release) struct buf prefix = { 0 };
	char *rest;
	const char *word = strtok_r(words, "/", &rest);
	bool is_plain = word && object_name_is_plain(word);

	*bucket = xstrdup(word ? word : "");
	while (is_plain && (word = strtok_r(NULL, "/", &rest))) {
		is_plain = object_name_is_plain(word);
		buf_printf(&prefix, "%s/", word);
	}
	s3->prefix = buf_detach(&prefix);
	if (is_plain)
		return true;

	/* Not quoted, since it may hold a login. */
	err_set(err, ERR_INVALID, "the s3:// address is not one that esq can use");
	return err_hint(err, "write s3://BUCKET/PREFIX with letters, digits, dashes, underscores "
			     "and inner dots");
}

/* A line break in one of these would start a field of its own. */
static bool read_variable(const char *name, char **value, struct err *err)
{
	const char *text = given_or_env(NULL, name);

	for (const char *at = text; at && *at; at++)
		if (*at <= ' ' || *at > '~')
			return err_set(err, ERR_INVALID,
				       "%s holds a space, a line break or the like", name);
	*value = text ? xstrdup(text) : NULL;
	return true;
}

static bool read_credentials(struct s3 *s3, struct err *err)
{
	if (!read_variable("AWS_ACCESS_KEY_ID", &s3->key_id, err) ||
	    !read_variable("AWS_SECRET_ACCESS_KEY", &s3->secret, err) ||
	    !read_variable("AWS_SESSION_TOKEN", &s3->token, err))
		return false;
	if (s3->key_id && s3->secret)
		return true;
	err_set(err, ERR_INVALID, "there are no credentials for %s", s3->location);
	return err_hint(err, "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; esq reads no "
			     "profile, and asks no metadata service");
}

static bool signs_all(void)
{
	return curl_version_info(CURLVERSION_NOW)->version_num >= CURL_THAT_SIGNS_ALL;
}

static bool use_endpoint(struct s3 *s3, const char *endpoint, const char *bucket, struct err *err)
{
	AUTO(curl_url_cleanup) CURLU *url = curl_url();
	AUTO(curl_free) char *host = NULL;

	if (!(skip_prefix(endpoint, "http://") || skip_prefix(endpoint, "https://")) ||
	    strpbrk(endpoint, "@?#") || curl_url_set(url, CURLUPART_URL, endpoint, 0) ||
	    curl_url_get(url, CURLUPART_HOST, &host, 0)) {
		err_set(err, ERR_INVALID, "AWS_ENDPOINT_URL is not a server's address");
		return err_hint(err, "write it as https://HOST or http://HOST:PORT, with no login");
	}
	s3->bucket_url =
		xasprintf("%s%s%s", endpoint, has_suffix(endpoint, "/") ? "" : "/", bucket);
	s3->bare_host = signs_all() ? NULL : xstrdup(host);
	return true;
}

static bool find_server(struct s3 *s3, const char *bucket, struct err *err)
{
	const char *endpoint =
		given_or_env(given_or_env(NULL, "AWS_ENDPOINT_URL_S3"), "AWS_ENDPOINT_URL");
	const char *region = given_or_env(given_or_env(NULL, "AWS_REGION"), "AWS_DEFAULT_REGION");

	if (!region)
		region = "us-east-1";
	if (!object_name_is_plain(region) || strchr(region, '.'))
		return err_set(err, ERR_INVALID, "AWS_REGION names no region, such as eu-west-1");
	s3->signing = xasprintf("aws:amz:%s:s3", region);
	if (endpoint)
		return use_endpoint(s3, endpoint, bucket, err);

	/* Amazon's certificate covers no bucket that has a dot in its name. */
	s3->bucket_url = strchr(bucket, '.')
				 ? xasprintf("https://s3.%s.amazonaws.com/%s", region, bucket)
				 : xasprintf("https://%s.s3.%s.amazonaws.com", bucket, region);
	return true;
}

static CURL *new_handle(const struct s3 *s3, struct err *err)
{
	AUTO(curl_easy_cleanup) CURL *curl = curl_easy_init();

	if (!curl || curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, s3->signing)) {
		err_set(err, ERR_FAILED, "cannot start a libcurl that signs requests for S3");
		return NULL;
	}
	curl_easy_setopt(curl, CURLOPT_USERNAME, s3->key_id);
	curl_easy_setopt(curl, CURLOPT_PASSWORD, s3->secret);
	curl_easy_setopt(curl, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "esq/" ESQ_VERSION);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT,
			 s3->is_relay ? RELAY_CONNECT_SECONDS : CONNECT_SECONDS);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, STALL_BYTES_PER_SECOND);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_SECONDS);
	curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)(256 * KIB));
	return download_trust_host_cas(curl, err) ? take_ptr(&curl) : NULL;
}

static CURL *borrow_handle(struct s3 *s3, struct err *err)
{
	pthread_mutex_lock(&s3->mutex);
	CURL *curl = s3->idle_count ? s3->idle[--s3->idle_count] : new_handle(s3, err);
	pthread_mutex_unlock(&s3->mutex);
	return curl;
}

static void return_handle(struct s3 *s3, CURL *curl)
{
	pthread_mutex_lock(&s3->mutex);
	if (s3->idle_count < MAX_IDLE_HANDLES)
		s3->idle[s3->idle_count++] = curl;
	else
		curl_easy_cleanup(curl);
	pthread_mutex_unlock(&s3->mutex);
}

struct s3 *s3_open(const char *location, struct err *err)
{
	AUTO(s3_close) struct s3 *s3 = xcalloc(1, sizeof(*s3));
	AUTO(free) char *bucket = NULL;

	pthread_mutex_init(&s3->mutex, NULL);
	s3->location = xstrdup(location);
	if (!read_location(s3, &bucket, err) || !read_credentials(s3, err) ||
	    !lazy_load(LAZY_CURL, err) || !find_server(s3, bucket, err))
		return NULL;

	/* The first handle sets libcurl up, which older ones cannot do among threads. */
	if (!(s3->idle[0] = new_handle(s3, err)))
		return NULL;
	s3->idle_count = 1;
	return take_ptr(&s3);
}

struct s3 *s3_open_relay(const char *endpoint, const char *bucket, struct err *err)
{
	AUTO(s3_close) struct s3 *s3 = xmalloc(sizeof(*s3));

	*s3 = (struct s3){ xstrdup(S3_RELAY_NAME),
			   .prefix = xstrdup(""),
			   .signing = xstrdup("aws:amz:none:s3"),
			   .key_id = xstrdup("none"),
			   .secret = xstrdup("none"),
			   .is_relay = true };
	pthread_mutex_init(&s3->mutex, NULL);
	if (!lazy_load(LAZY_CURL, err) || !use_endpoint(s3, endpoint, bucket, err) ||
	    !(s3->idle[0] = new_handle(s3, err)))
		return NULL;
	s3->idle_count = 1;
	return take_ptr(&s3);
}

void s3_close(struct s3 *s3)
{
	if (!s3)
		return;
	while (s3->idle_count)
		curl_easy_cleanup(s3->idle[--s3->idle_count]);
	pthread_mutex_destroy(&s3->mutex);
	free(s3->location);
	free(s3->bucket_url);
	free(s3->prefix);
	free(s3->signing);
	free(s3->key_id);
	free(s3->secret);
	free(s3->token);
	free(s3->bare_host);
	free(s3);
}

struct exchange {
	const struct s3 *s3;
	const struct s3_request *request;
	CURL *curl;
	CURLcode code;
	long status;
	struct buf reply;
	bool too_long;
	char reason[CURL_ERROR_SIZE];
};

static size_t receive(char *data, size_t size, size_t count, void *context)
{
	struct exchange *exchange = context;
	size_t len = size * count;

	if (len > MAX(exchange->request->max_reply, MAX_ERROR_REPLY) - exchange->reply.len) {
		exchange->too_long = true;
		return 0;
	}
	buf_add(&exchange->reply, data, len);
	return len;
}

static void add_field(struct curl_slist **fields, const char *name, const char *value)
{
	AUTO(free) char *line = value ? xasprintf("%s: %s", name, value) : NULL;

	if (line)
		*fields = curl_slist_append(*fields, line);
}

static void describe_request(struct exchange *exchange, struct curl_slist *fields)
{
	const struct s3 *s3 = exchange->s3;
	const struct s3_request *request = exchange->request;
	CURL *curl = exchange->curl;
	AUTO(free) char *url =
		request->key ? xasprintf("%s/%s%s", s3->bucket_url, s3->prefix, request->key)
			     : xasprintf("%s/?%s", s3->bucket_url, request->query);

	/* Only a body that is given in this way gets into every libcurl's signature. */
	curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)request->body_len);
	curl_easy_setopt(curl, CURLOPT_POSTFIELDS, request->body_len ? request->body : "");
	if (!streq(request->method, "PUT"))
		curl_easy_setopt(curl, CURLOPT_HTTPGET, 1L);
	curl_easy_setopt(curl, CURLOPT_NOBODY, (long)streq(request->method, "HEAD"));
	curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request->method);
	curl_easy_setopt(curl, CURLOPT_URL, url);
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, fields);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT,
			 streq(request->method, "DELETE") ? DELETE_SECONDS : 0L);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, exchange->reason);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, exchange);
}

static const char *advice_for(const struct exchange *exchange, const char *code)
{
	if (exchange->code == CURLE_PEER_FAILED_VERIFICATION)
		return "to trust a company's CA, name its PEM file in SSL_CERT_FILE";
	if (exchange->code)
		return "check AWS_ENDPOINT_URL and the network, and try again";
	if (streq(code, "NoSuchBucket"))
		return "create the bucket first";
	if (exchange->status == 403 && exchange->s3->token && !signs_all())
		return "libcurl before 7.86 cannot sign AWS_SESSION_TOKEN; use a key without one";
	if (exchange->status == 403)
		return "check the AWS_* variables and the clock; the key has to get, put, list and "
		       "delete objects";
	return exchange->status < 500 ? "check AWS_REGION and AWS_ENDPOINT_URL" : "try again later";
}

/* Fills err, and says whether another try may go better. */
static bool explain(const struct exchange *exchange, struct err *err)
{
	const struct s3_request *request = exchange->request;
	AUTO(free) char *code = s3_error_code(buf_str(&exchange->reply));
	AUTO(free) char *what = xasprintf("%s of %s%s%s", request->method, exchange->s3->location,
					  has_suffix(exchange->s3->location, "/") ? "" : "/",
					  request->key ? request->key : "");

	if (exchange->too_long)
		return err_set(err, ERR_INVALID, "%s gave more than %s", what,
			       format_size(request->max_reply).text);
	if (exchange->code)
		err_set(err, ERR_FAILED, "%s failed: %s", what,
			*exchange->reason ? exchange->reason : curl_easy_strerror(exchange->code));
	else
		err_set(err,
			exchange->status == 404 && request->key && !streq(code, "NoSuchBucket") &&
					!streq(request->method, "PUT")
				? ERR_NOT_FOUND
				: ERR_FAILED,
			"%s failed: the server answered %ld%s%s", what, exchange->status,
			*code ? " " : "", code);
	err_hint(err, "%s", advice_for(exchange, code));
	return streq(code, "RequestTimeout") || streq(code, "OperationAborted") ||
	       download_may_pass(exchange->code ? exchange->code : CURLE_HTTP_RETURNED_ERROR,
				 exchange->status);
}

static bool try_once(struct exchange *exchange)
{
	buf_truncate(&exchange->reply, 0);
	*exchange->reason = '\0';
	exchange->code = curl_easy_perform(exchange->curl);
	curl_easy_getinfo(exchange->curl, CURLINFO_RESPONSE_CODE, &exchange->status);
	if (exchange->code || exchange->status / 100 != 2)
		return false;
	exchange->too_long =
		exchange->request->reply && exchange->reply.len > exchange->request->max_reply;
	return !exchange->too_long;
}

static bool try_often(struct exchange *exchange, struct err *err)
{
	for (int tries = 1; !try_once(exchange); tries++) {
		struct err failure = { 0 };
		curl_off_t asked = 0;

		if (!explain(exchange, &failure) ||
		    tries == (exchange->s3->is_relay ? RELAY_TRIES : S3_TRIES)) {
			*err = failure;
			return false;
		}
		report_debug("%s; trying again", failure.message);
		curl_easy_getinfo(exchange->curl, CURLINFO_RETRY_AFTER, &asked);

		/* Random, so that the threads which failed together do not come back together. */
		uint32_t least = FIRST_RETRY_MS << (tries - 1);
		int64_t wait_ms = MAX(least + randombytes_uniform(least), MIN(asked, 60) * 1000);

		poll(NULL, 0, (int)MIN(wait_ms, MAX_RETRY_MS));
	}
	return true;
}

bool s3_send(struct s3 *s3, const struct s3_request *request, struct err *err)
{
	AUTO(curl_slist_free_all) struct curl_slist *fields = NULL;
	struct exchange exchange = { s3, request };
	struct sha256 digest;

	if (!sha256_large(request->body_len ? request->body : "", request->body_len, &digest,
			  err) ||
	    !(exchange.curl = borrow_handle(s3, err)))
		return false;
	add_field(&fields, "Content-Type", "application/octet-stream");
	add_field(&fields, "Host", s3->bare_host);
	add_field(&fields, "x-amz-content-sha256", digest.hex);
	add_field(&fields, "x-amz-security-token", s3->token);
	describe_request(&exchange, fields);

	bool done = try_often(&exchange, err);

	if (done && request->reply)
		buf_add(request->reply, buf_str(&exchange.reply), exchange.reply.len);
	buf_release(&exchange.reply);
	curl_easy_setopt(exchange.curl, CURLOPT_ERRORBUFFER, NULL);
	return_handle(s3, exchange.curl);
	return done;
}

/* libcurl signs a query as it is given, so it has to be in the form that the server will use. */
static char *listing_query(const char *prefix, const char *token)
{
	AUTO(curl_free) char *escaped_prefix = curl_easy_escape(NULL, prefix, 0);
	AUTO(curl_free) char *escaped_token = curl_easy_escape(NULL, token ? token : "", 0);

	return xasprintf("%s%s%sdelimiter=%%2F&list-type=2&prefix=%s",
			 token ? "continuation-token=" : "", escaped_token, token ? "&" : "",
			 escaped_prefix);
}

bool s3_list(struct s3 *s3, const char *folder, objects_visit_fn *visit, void *context,
	     struct err *err)
{
	AUTO(free) char *prefix = xasprintf("%s%s/", s3->prefix, folder);
	AUTO(free) char *token = NULL;

	for (int pages = 0; pages < MAX_LISTING_PAGES; pages++) {
		AUTO(free) char *query = listing_query(prefix, token);
		AUTO(buf_release) struct buf page = { 0 };
		const struct s3_request request = { "GET", .query = query, .reply = &page,
						    .max_reply = MAX_LISTING_PAGE };

		free(take_ptr(&token));
		if (!s3_send(s3, &request, err) ||
		    !s3_read_listing(buf_str(&page), prefix, visit, context, &token, err))
			return false;
		if (!token)
			return true;
	}
	return err_set(err, ERR_FAILED, "the listing of %s has more than %d pages", s3->location,
		       MAX_LISTING_PAGES);
}
