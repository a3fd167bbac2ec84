#include "image/fetch/download.h"

/* What replaces CURLOPT_PROTOCOLS came after Ubuntu 22.04's libcurl. */
#define CURL_DISABLE_DEPRECATION

#include <curl/curl.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>

#include "image/sha256.h"
#include "util/files.h"
#include "util/lazy.h"
#include "util/report.h"
#include "util/text.h"

#define MAX_FAILURES 4 /* in a row, with no new byte between them */
#define FIRST_RETRY_MS 250
#define MAX_RETRY_AFTER_SECONDS 60
#define CONNECT_SECONDS 15L
#define STALL_SECONDS 60L
#define MAX_REDIRECTS 10L
#define MAX_UNSIZED_FILE (4 * (uint64_t)GIB)
#define MAX_CA_FILE (16 * MIB)

DEFINE_AUTO(curl_easy_cleanup, CURL *)
DEFINE_AUTO(curl_url_cleanup, CURLU *)
DEFINE_AUTO(curl_slist_free_all, struct curl_slist *)
DEFINE_AUTO(curl_free, char *)

struct transfer {
	CURL *curl;
	const struct download *download;
	struct buf *page; /* where the body goes, or else to fd */
	int fd;
	uint64_t done, limit;
	uint64_t resumed_at;
	bool too_long;
	int write_errno;
	char reason[CURL_ERROR_SIZE];
	struct http_refusal refusal; /* of the latest response */
};

char *url_without_secrets(const char *url)
{
	const char *scheme_end = strstr(url, "://");
	const char *authority = scheme_end ? scheme_end + 3 : url;
	const char *host = authority;

	for (const char *c = authority; *c && *c != '/'; c++)
		if (*c == '@')
			host = c + 1;
	return xasprintf("%.*s%.*s", (int)(authority - url), url, (int)strcspn(host, "?#"), host);
}

bool url_is_https(const char *url)
{
	return strncasecmp(url, "https:", strlen("https:")) == 0;
}

bool challenge_is_bearer(const char *challenge)
{
	return strncasecmp(challenge, "Bearer ", strlen("Bearer ")) == 0;
}

const char *given_npm_registry(void)
{
	return given_or_env(given_or_env(NULL, "npm_config_registry"), "NPM_CONFIG_REGISTRY");
}

static char *url_part(CURLU *url, CURLUPart part)
{
	AUTO(curl_free) char *text = NULL;

	if (curl_url_get(url, part, &text, part == CURLUPART_PORT ? CURLU_DEFAULT_PORT : 0))
		return NULL;
	return xstrdup(text);
}

static bool same_part(CURLU *a, CURLU *b, CURLUPart part)
{
	AUTO(free) char *of_a = url_part(a, part);
	AUTO(free) char *of_b = url_part(b, part);

	return of_a && of_b && strcasecmp(of_a, of_b) == 0;
}

static bool same_origin(CURLU *a, CURLU *b)
{
	return same_part(a, b, CURLUPART_SCHEME) && same_part(a, b, CURLUPART_HOST) &&
	       same_part(a, b, CURLUPART_PORT);
}

static void share_login(CURLU *from, CURLU *to)
{
	AUTO(free) char *own_user = url_part(to, CURLUPART_USER);
	AUTO(free) char *user = url_part(from, CURLUPART_USER);
	AUTO(free) char *password = url_part(from, CURLUPART_PASSWORD);

	if (!own_user && same_origin(from, to)) {
		curl_url_set(to, CURLUPART_USER, user, 0);
		curl_url_set(to, CURLUPART_PASSWORD, password, 0);
	}
}

char *url_resolve(const char *base, const char *link, struct err *err)
{
	if (!lazy_load(LAZY_CURL, err))
		return NULL;

	AUTO(curl_url_cleanup) CURLU *page = curl_url();
	AUTO(curl_url_cleanup) CURLU *target = curl_url();
	char *resolved = NULL;

	if (!curl_url_set(page, CURLUPART_URL, base, 0) &&
	    !curl_url_set(target, CURLUPART_URL, base, 0) &&
	    !curl_url_set(target, CURLUPART_URL, link, 0)) {
		share_login(page, target);
		resolved = url_part(target, CURLUPART_URL);
	}
	if (!resolved) {
		AUTO(free) char *shown = url_without_secrets(base);

		err_set(err, ERR_FAILED, "%s has a link that is not a valid address", shown);
	}
	return resolved;
}

/* libcurl reads none of these. Machines often set several, so each one that is set counts. */
bool download_trust_host_cas(void *curl, struct err *err)
{
	static const char *const variables[] = { "PIP_CERT", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE",
						 "SSL_CERT_FILE" };
	AUTO(strlist_release) struct strlist seen = { 0 };
	AUTO(buf_release) struct buf pem = { 0 };
	const char *dir = getenv("SSL_CERT_DIR");

	for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
		const char *path = getenv(variables[i]);
		struct stat st;

		if (!path || !*path || strlist_contains(&seen, path))
			continue;
		strlist_add(&seen, path);
		if (stat(path, &st) == 0 && S_ISDIR(st.st_mode))
			dir = path;
		else if (read_text_file(path, MAX_CA_FILE, &pem, err))
			buf_add_byte(&pem, '\n');
		else
			return err_wrap(err, "%s", variables[i]);
	}
	if (pem.len) {
		struct curl_blob blob = { pem.data, pem.len, CURL_BLOB_COPY };

		curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &blob);
		curl_easy_setopt(curl, CURLOPT_PROXY_CAINFO_BLOB, &blob);
	}
	if (dir && *dir) {
		curl_easy_setopt(curl, CURLOPT_CAPATH, dir);
		curl_easy_setopt(curl, CURLOPT_PROXY_CAPATH, dir);
	}
	return true;
}

/* 0 if nobody says. */
static uint64_t total_size(const struct transfer *transfer)
{
	curl_off_t rest = -1;

	if (transfer->download->size)
		return transfer->download->size;
	curl_easy_getinfo(transfer->curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &rest);
	return rest < 0 ? 0 : transfer->resumed_at + (uint64_t)rest;
}

static size_t receive(char *data, size_t size, size_t count, void *context)
{
	struct transfer *transfer = context;
	size_t len = size * count;

	if (len > transfer->limit - transfer->done) {
		transfer->too_long = true;
		return 0;
	}
	if (transfer->page) {
		buf_add(transfer->page, data, len);
	} else if (!pwrite_all(transfer->fd, data, len, (off_t)transfer->done)) {
		transfer->write_errno = errno;
		return 0;
	}
	transfer->done += len;
	if (transfer->download->label)
		report_progress(transfer->download->label, transfer->done, total_size(transfer));
	return len;
}

/* Of several challenges, the one for a token counts. */
static size_t receive_field(char *data, size_t size, size_t count, void *context)
{
	static const char name[] = "WWW-Authenticate:";
	struct http_refusal *refusal = context;
	AUTO(free) char *line = xstrndup(data, size * count);

	line[strcspn(line, "\r\n")] = '\0';
	if (skip_prefix(line, "HTTP/")) {
		refusal->challenge[0] = '\0';
	} else if (strncasecmp(line, name, strlen(name)) == 0 &&
		   !challenge_is_bearer(refusal->challenge)) {
		const char *value = line + strlen(name);

		snprintf(refusal->challenge, sizeof(refusal->challenge), "%s",
			 value + strspn(value, " \t"));
	}
	return size * count;
}

static CURL *new_handle(struct transfer *transfer, struct err *err)
{
	if (!lazy_load(LAZY_CURL, err))
		return NULL;

	AUTO(curl_easy_cleanup) CURL *curl = curl_easy_init();

	if (!curl) {
		err_set(err, ERR_FAILED, "cannot start libcurl");
		return NULL;
	}
	curl_easy_setopt(curl, CURLOPT_URL, transfer->download->url);
	curl_easy_setopt(curl, CURLOPT_PROTOCOLS, (long)(CURLPROTO_HTTP | CURLPROTO_HTTPS));
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "esq/" ESQ_VERSION);
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
	curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 1L);
	curl_easy_setopt(curl, CURLOPT_MAXREDIRS, MAX_REDIRECTS);
	/* With no hash to check, only HTTPS vouches for what arrives. */
	if ((transfer->page || !transfer->download->sha256) &&
	    url_is_https(transfer->download->url))
		curl_easy_setopt(curl, CURLOPT_REDIR_PROTOCOLS, (long)CURLPROTO_HTTPS);
	curl_easy_setopt(curl, CURLOPT_NETRC, (long)CURL_NETRC_OPTIONAL);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_SECONDS);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
	curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, STALL_SECONDS);
	curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, (long)(256 * KIB));
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->reason);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer);
	curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, receive_field);
	curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer->refusal);
	if (!download_trust_host_cas(curl, err))
		return NULL;
	if (transfer->download->adjust)
		transfer->download->adjust(curl, transfer->download->context);
	transfer->curl = curl;
	return take_ptr(&curl);
}

static long http_status(const struct transfer *transfer)
{
	long status = 0;

	curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &status);
	return status;
}

bool download_may_pass(int code, long status)
{
	switch (code) {
	case CURLE_HTTP_RETURNED_ERROR:
		return status == 408 || status == 429 || status >= 500;
	case CURLE_COULDNT_RESOLVE_HOST:
	case CURLE_COULDNT_RESOLVE_PROXY:
	case CURLE_COULDNT_CONNECT:
	case CURLE_OPERATION_TIMEDOUT:
	case CURLE_PARTIAL_FILE:
	case CURLE_GOT_NOTHING:
	case CURLE_SEND_ERROR:
	case CURLE_RECV_ERROR:
	case CURLE_SSL_CONNECT_ERROR:
	case CURLE_HTTP2:
	case CURLE_HTTP2_STREAM:
		return true;
	default:
		return false;
	}
}

static bool explain(const struct transfer *transfer, CURLcode code, struct err *err)
{
	AUTO(free) char *url = url_without_secrets(transfer->download->url);
	long status = http_status(transfer);

	if (transfer->write_errno)
		return err_sys(err, transfer->write_errno, "cannot save %s", url);
	if (transfer->too_long)
		return err_set(err, ERR_INVALID, "%s is larger than the expected %s", url,
			       format_size(transfer->limit).text);
	if (code == CURLE_HTTP_RETURNED_ERROR)
		return err_set(err, status == 404 || status == 410 ? ERR_NOT_FOUND : ERR_FAILED,
			       "cannot download %s: the server answered %ld", url, status);
	if (code == CURLE_UNSUPPORTED_PROTOCOL && status)
		return err_set(err, ERR_FAILED,
			       "cannot download %s: it redirects to an address that is not HTTPS",
			       url);
	err_set(err, ERR_FAILED, "cannot download %s: %s", url,
		transfer->reason[0] ? transfer->reason : curl_easy_strerror(code));
	if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE)
		err_hint(err, "to trust a company's CA, name its PEM file in SSL_CERT_FILE");
	return false;
}

static CURLcode attempt(struct transfer *transfer)
{
	if (transfer->page) {
		buf_truncate(transfer->page, 0);
		transfer->done = 0;
	}
	transfer->reason[0] = '\0';
	transfer->resumed_at = transfer->done;
	curl_easy_setopt(transfer->curl, CURLOPT_RESUME_FROM_LARGE, (curl_off_t)transfer->done);

	CURLcode code = curl_easy_perform(transfer->curl);

	if (transfer->download->label)
		report_progress(NULL, 0, 0);
	/* Over HTTP/2, libcurl 8.7 reports a refusal as a failure to receive. */
	if (code == CURLE_RECV_ERROR && http_status(transfer) >= 400)
		return CURLE_HTTP_RETURNED_ERROR;
	/* Without a Content-Length, a cut looks like the end. */
	if (code == CURLE_OK && transfer->done < transfer->download->size)
		return CURLE_PARTIAL_FILE;
	return code;
}

/* A server that a redirect led to has no say in where a login goes. */
static void note_refusal(const struct transfer *transfer, struct http_refusal *refusal)
{
	AUTO(curl_url_cleanup) CURLU *asked = curl_url();
	AUTO(curl_url_cleanup) CURLU *reached = curl_url();
	char *reached_text = NULL;

	curl_easy_getinfo(transfer->curl, CURLINFO_EFFECTIVE_URL, &reached_text);
	curl_url_set(asked, CURLUPART_URL, transfer->download->url, 0);
	curl_url_set(reached, CURLUPART_URL, reached_text, 0);
	*refusal = same_origin(asked, reached) ? transfer->refusal : (struct http_refusal){ 0 };
	refusal->status = http_status(transfer);
}

/* Tells of the failure in err, and waits at least as long as the server's Retry-After says. */
static bool wait_to_retry(const struct transfer *transfer, int failures, struct err *err)
{
	curl_off_t seconds = 0;

	if (http_status(transfer) >= 400)
		curl_easy_getinfo(transfer->curl, CURLINFO_RETRY_AFTER, &seconds);
	if (seconds > MAX_RETRY_AFTER_SECONDS)
		return err_hint(err, "the server asks you to try again in %lld s",
				(long long)seconds);
	if (seconds > 0)
		report_note("%s; trying again in %d s", err->message, (int)seconds);
	else
		report_note("%s; trying again", err->message);
	*err = (struct err){ 0 };
	if (failures)
		poll(NULL, 0,
		     MAX(seconds > 0 ? (int)seconds * 1000 : 0, FIRST_RETRY_MS << (failures - 1)));
	return true;
}

static bool retry_until_done(struct transfer *transfer, struct err *err)
{
	uint64_t furthest = transfer->done;

	for (int failures = 1;; failures++) {
		bool resumes = !transfer->page && transfer->done > 0;
		CURLcode code = attempt(transfer);

		if (resumes && (code == CURLE_RANGE_ERROR || http_status(transfer) == 416)) {
			transfer->done = 0;
			code = attempt(transfer);
		}
		if (code == CURLE_OK)
			return true;
		if (!transfer->page && transfer->done > furthest) {
			furthest = transfer->done;
			failures = 0;
		}
		explain(transfer, code, err);
		if (failures == MAX_FAILURES || !download_may_pass(code, http_status(transfer)) ||
		    !wait_to_retry(transfer, failures, err))
			return false;
	}
}

static struct curl_slist *add_field(struct curl_slist *fields, const char *name, const char *value)
{
	AUTO(free) char *line = value ? xasprintf("%s: %s", name, value) : NULL;

	return line ? curl_slist_append(fields, line) : fields;
}

static bool perform(struct transfer *transfer, struct err *err)
{
	const struct download *download = transfer->download;
	AUTO(curl_slist_free_all) struct curl_slist *fields =
		add_field(add_field(NULL, "Accept", download->accept), "Authorization",
			  download->authorization);

	curl_easy_setopt(transfer->curl, CURLOPT_HTTPHEADER, fields);

	bool done = retry_until_done(transfer, err);

	if (!done && download->refusal)
		note_refusal(transfer, download->refusal);
	return done;
}

bool download_page(const struct download *download, size_t max_bytes, struct buf *page,
		   char **final_url, struct err *err)
{
	struct transfer transfer = { .download = download, .page = page, .limit = max_bytes };
	AUTO(curl_easy_cleanup) CURL *curl = new_handle(&transfer, err);
	char *reached = NULL;

	if (!curl)
		return false;
	curl_easy_setopt(curl, CURLOPT_ACCEPT_ENCODING, "");
	if (!perform(&transfer, err))
		return false;
	if (!final_url)
		return true;
	curl_easy_getinfo(curl, CURLINFO_EFFECTIVE_URL, &reached);
	*final_url = url_resolve(download->url, reached ? reached : download->url, err);
	return *final_url;
}

static bool complete_file(const struct download *download, const char *path, uint64_t present,
			  struct err *err)
{
	if (download->size && present >= download->size)
		return true;

	AUTO(close) int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	if (fd < 0)
		return err_sys(err, errno, "cannot create %s", path);

	struct transfer transfer = {
		.download = download,
		.fd = fd,
		.done = present,
		.limit = download->size ? download->size : MAX_UNSIZED_FILE,
	};
	AUTO(curl_easy_cleanup) CURL *curl = new_handle(&transfer, err);

	if (!curl || !perform(&transfer, err))
		return false;
	if (ftruncate(fd, (off_t)transfer.done) < 0 || close(take_fd(&fd)) < 0)
		return err_sys(err, errno, "cannot write %s", path);
	return true;
}

bool download_file(const struct download *download, const char *path, struct err *err)
{
	AUTO(free) char *shown = url_without_secrets(download->url);
	struct stat st;
	uint64_t present = stat(path, &st) == 0 ? (uint64_t)st.st_size : 0;

	if (!complete_file(download, path, present, err))
		return false;
	if (!download->sha256 || sha256_verify(path, download->sha256, shown, err))
		return true;
	if (!present || err->kind != ERR_INVALID)
		return false;

	/* The fault may lie in what an earlier run left. */
	*err = (struct err){ 0 };
	return complete_file(download, path, 0, err) &&
	       sha256_verify(path, download->sha256, shown, err);
}
