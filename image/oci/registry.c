/* Pulling from a registry, by the OCI distribution protocol. */
#include "image/oci/oci.h"

#include <ctype.h>
#include <curl/curl.h>

#include "image/fetch/download.h"
#include "image/oci/login.h"
#include "image/sha256.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"

#define DOCKER_HUB_API "registry-1.docker.io"
#define MANIFEST_TYPES \
	"application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json, " \
	"application/vnd.docker.distribution.manifest.list.v2+json, " \
	"application/vnd.docker.distribution.manifest.v2+json"

struct registry {
	const struct oci_reference *reference;
	const struct pull_terms *terms;
	const char *scratch;
	bool plain_http;
	char *authorization;
	bool has_looked_for_login;
	struct oci_login login;
};

static bool is_loopback(const char *host)
{
	size_t len = strcspn(host, ":/");

	return (len == strlen("localhost") && skip_prefix(host, "localhost")) ||
	       (skip_prefix(host, "127.") && strspn(host, "0123456789.") == len);
}

/* NULL unless the secret is one printable word, which can end no header field. */
static char *authorization_field(const char *scheme, const char *secret)
{
	for (const char *at = secret; at && *at; at++)
		if (!isgraph((unsigned char)*at))
			return NULL;
	return secret && *secret ? xasprintf("%s %s", scheme, secret) : NULL;
}

static void add_parameter(struct buf *form, const char *name, const char *value)
{
	buf_printf(form, "%s%s=", form->len ? "&" : "", name);
	for (const unsigned char *at = (const unsigned char *)value; *at; at++)
		buf_printf(form, isalnum(*at) || strchr("-._:/", *at) ? "%c" : "%%%02X", *at);
}

static bool may_log_in_at(const struct registry *registry, const char *realm)
{
	const char *plain = skip_prefix(realm, "http://");

	return skip_prefix(realm, "https://") ||
	       (registry->plain_http && plain && !strchr(plain, '@') && is_loopback(plain));
}

/* A Containerfile may name any registry, which would get the `default` login of ~/.netrc. */
static void adjust(void *curl, const void *context)
{
	const struct pull_terms *terms = context;

	curl_easy_setopt(curl, CURLOPT_NETRC, (long)CURL_NETRC_IGNORED);
	if (terms)
		terms->adjust(curl, terms->context);
}

static bool ask_for_login(const struct registry *registry, struct err *err)
{
	if (registry->terms)
		return err_hint(err,
				"check the name; for a private image, give a user and a password");
	return err_hint(err, "check the name; for a private image, run: docker login %s",
			registry->reference->registry);
}

/* A redirect would take the form, with its secret, elsewhere. */
static void post_form(void *curl, const void *form)
{
	adjust(curl, NULL);
	curl_easy_setopt(curl, CURLOPT_POSTFIELDS, form);
	curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, 0L);
}

static bool ask_for_token(const struct registry *registry, const char *challenge, struct buf *page,
			  struct err *err)
{
	AUTO(free) char *realm = oci_challenge_value(challenge, "realm");
	AUTO(free) char *service = oci_challenge_value(challenge, "service");
	AUTO(free) char *scope = xasprintf("repository:%s:pull", registry->reference->repository);
	AUTO(buf_release) struct buf form = { 0 };

	if (!realm || !may_log_in_at(registry, realm))
		return err_set(err, ERR_FAILED, "the registry names no https address to log in at");
	add_parameter(&form, "scope", scope);
	if (service)
		add_parameter(&form, "service", service);

	AUTO(free) char *url =
		xasprintf("%s%c%s", realm, strchr(realm, '?') ? '&' : '?', form.data);
	AUTO(free) char *basic = authorization_field("Basic", registry->login.basic);
	struct download download = {
		.url = url, .authorization = basic, .adjust = adjust, .context = registry->terms
	};

	if (registry->login.identity_token) {
		add_parameter(&form, "grant_type", "refresh_token");
		add_parameter(&form, "client_id", "esq");
		add_parameter(&form, "refresh_token", registry->login.identity_token);
		download = (struct download){ .url = realm,
					      .adjust = post_form,
					      .context = form.data };
	}
	return download_page(&download, OCI_MAX_JSON, page, NULL, err);
}

static struct oci_login find_login(const struct registry *registry)
{
	const struct pull_terms *terms = registry->terms;

	if (!terms)
		return oci_login_find(registry->reference->registry);
	return (struct oci_login){ .basic = terms->login ? xstrdup(terms->login) : NULL };
}

static bool log_in(struct registry *registry, const char *challenge, struct err *err)
{
	AUTO(buf_release) struct buf page = { 0 };

	if (!registry->has_looked_for_login)
		registry->login = find_login(registry);
	registry->has_looked_for_login = true;
	free(take_ptr(&registry->authorization));
	if (!challenge_is_bearer(challenge)) {
		registry->authorization = authorization_field("Basic", registry->login.basic);
		return true;
	}
	if (!ask_for_token(registry, challenge, &page, err))
		return *err->hint ? false : ask_for_login(registry, err);

	AUTO(cJSON_Delete) cJSON *answer = json_parse(buf_str(&page), page.len, err);
	const cJSON *token = json_get(answer, json_get(answer, "token") ? "token" : "access_token");

	registry->authorization = authorization_field("Bearer", json_string(token));
	return registry->authorization || err_set(err, ERR_FAILED, "the registry gave no token");
}

/* Into page, or else into the file at path. */
struct fetch {
	const char *kind, *name;
	struct download download;
	struct buf *page;
	const char *path;
};

static bool try_fetch(const struct registry *registry, const struct fetch *fetch,
		      struct http_refusal *refusal, struct err *err)
{
	const struct oci_reference *reference = registry->reference;
	AUTO(free) char *url = xasprintf(
		"%s://%s/v2/%s/%s/%s", registry->plain_http ? "http" : "https",
		streq(reference->registry, DOCKER_HUB) ? DOCKER_HUB_API : reference->registry,
		reference->repository, fetch->kind, fetch->name);
	struct download download = fetch->download;

	download.url = url;
	download.accept = MANIFEST_TYPES ", */*;q=0.1";
	download.authorization = registry->authorization;
	download.refusal = refusal;
	download.adjust = adjust;
	download.context = registry->terms;
	*refusal = (struct http_refusal){ 0 };
	*err = (struct err){ 0 };
	return fetch->page ? download_page(&download, OCI_MAX_JSON, fetch->page, NULL, err)
			   : download_file(&download, fetch->path, err);
}

/* A token lasts only minutes, so any request may need a new one. */
static bool run_fetch(struct registry *registry, const struct fetch *fetch, struct err *err)
{
	struct http_refusal refusal;
	bool done = try_fetch(registry, fetch, &refusal, err);

	/* That is how a TLS server answers plain HTTP. */
	if (!done && refusal.status == 400 && registry->plain_http) {
		registry->plain_http = false;
		done = try_fetch(registry, fetch, &refusal, err);
	}
	if (!done && refusal.status == 401) {
		*err = (struct err){ 0 };
		done = log_in(registry, refusal.challenge, err) &&
		       try_fetch(registry, fetch, &refusal, err);
	}
	if (!done && refusal.status >= 401 && refusal.status <= 404)
		ask_for_login(registry, err);
	return done;
}

static char *fetch_blob(void *context, const char *hex, uint64_t size, bool is_manifest,
			struct err *err)
{
	struct registry *registry = context;
	AUTO(free) char *path = path_join(registry->scratch, hex);
	AUTO(free) char *digest = xasprintf("sha256:%s", hex);
	AUTO(free) char *label = size > OCI_MAX_JSON ? xasprintf("layer %.12s", hex) : NULL;
	const struct fetch fetch = {
		.kind = is_manifest ? "manifests" : "blobs",
		.name = digest,
		.download = { .label = label, .size = size, .sha256 = hex },
		.path = path,
	};

	return run_fetch(registry, &fetch, err) ? take_ptr(&path) : NULL;
}

static cJSON *fetch_top(struct registry *registry, struct err *err)
{
	const char *version = registry->reference->version;
	const char *expected = oci_digest_hex(version);
	AUTO(buf_release) struct buf page = { 0 };

	if (!run_fetch(registry, &(struct fetch){ "manifests", version, .page = &page }, err))
		return NULL;
	if (!expected || streq(sha256_bytes(buf_str(&page), page.len).hex, expected))
		return json_parse(buf_str(&page), page.len, err);
	err_set(err, ERR_INVALID, "the registry's manifest has the wrong SHA-256");
	return NULL;
}

bool oci_pull(const struct oci_image *image, const struct oci_reference *reference, struct err *err)
{
	struct registry registry = { reference, image->terms, image->scratch,
				     is_loopback(reference->registry) };

	report_note("pulling %s/%s", reference->registry, reference->repository);

	AUTO(cJSON_Delete) cJSON *top = fetch_top(&registry, err);
	bool pulled =
		top && oci_resolve(image, top, &(struct oci_blobs){ fetch_blob, &registry }, err);

	free(registry.authorization);
	oci_login_release(&registry.login);
	return pulled;
}
