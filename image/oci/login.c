#include "image/oci/login.h"

#include "image/oci/oci.h"
#include "util/child.h"
#include "util/files.h"
#include "util/report.h"
#include "util/text.h"

#define DOCKER_HUB_LOGIN "https://index.docker.io/v1/"
#define TOKEN_USER "<token>"
#define NOT_FOUND "credentials not found in native keychain"

/* A helper may ask the user to unlock a keychain. */
#define HELPER_MS 60000

static cJSON *read_config(void)
{
	const char *dir = getenv("DOCKER_CONFIG");
	AUTO(free) char *given = path_join(dir && *dir ? dir : "~/.docker", "config.json");
	struct err ignored = { 0 };
	AUTO(free) char *path = path_absolute(given, &ignored);

	return path ? json_read_file(path, OCI_MAX_JSON, &ignored) : NULL;
}

static char *copy_unless_empty(const char *text)
{
	return *text ? xstrdup(text) : NULL;
}

/* Older clients wrote the registry as a URL. */
static bool names_registry(const char *key, const char *server)
{
	const char *scheme_end = strstr(key, "://");
	const char *rest = skip_prefix(scheme_end ? scheme_end + strlen("://") : key, server);

	return rest && (!*rest || *rest == '/');
}

static struct oci_login from_file(const cJSON *auths, const char *server)
{
	const cJSON *entry = json_get(auths, server);

	if (!entry && cJSON_IsObject(auths))
		cJSON_ArrayForEach(entry, auths)
			if (names_registry(entry->string, server))
				break;
	return (struct oci_login){ copy_unless_empty(text_of(entry, "auth")),
				   copy_unless_empty(text_of(entry, "identitytoken")) };
}

static bool read_answer(const char *program, const struct buf *output, struct oci_login *login,
			struct err *err)
{
	AUTO(cJSON_Delete) cJSON *answer =
		json_parse(buf_str(output), output->len, &(struct err){ 0 });
	const char *user = text_of(answer, "Username");
	const char *secret = json_string(json_get(answer, "Secret"));

	if (!secret)
		return err_set(err, ERR_FAILED, "%s printed no JSON with a Secret", program);
	if (streq(user, TOKEN_USER)) {
		login->identity_token = copy_unless_empty(secret);
	} else if (*secret) {
		AUTO(free) char *pair = xasprintf("%s:%s", user, secret);
		struct buf encoded = { 0 };

		base64_encode(&encoded, pair, strlen(pair));
		login->basic = buf_detach(&encoded);
	}
	return true;
}

static bool from_helper(const char *name, const char *server, struct oci_login *login,
			struct err *err)
{
	AUTO(free) char *program = xasprintf("docker-credential-%s", name);
	AUTO(buf_release) struct buf output = { 0 };

	/* That would be a path from the current directory, which a guest may write to. */
	if (strchr(name, '/'))
		return err_set(err, ERR_INVALID, "a credential helper's name cannot hold a slash");
	if (child_ask(STRINGS(program, "get"), server, HELPER_MS, &output, err))
		return read_answer(program, &output, login, err);

	/* A helper that fails says why on its stdout. Whatever looks like an answer is not shown.
	 */
	if (output.len && !strchr(output.data, '{'))
		err_detail(err, output.data, output.len);
	return skip_prefix(buf_str(&output), NOT_FOUND);
}

struct oci_login oci_login_find(const char *registry)
{
	AUTO(cJSON_Delete) cJSON *config = read_config();
	const char *server = streq(registry, DOCKER_HUB) ? DOCKER_HUB_LOGIN : registry;
	const char *own = json_string(json_get(json_get(config, "credHelpers"), server));
	const char *helper = own ? own : text_of(config, "credsStore");
	struct oci_login login = { 0 };
	struct err err = { 0 };

	if (*helper && !from_helper(helper, server, &login, &err)) {
		AUTO(buf_release) struct buf why = { 0 };

		text_add_one_line(&why, err.message);
		buf_add_str(&why, *err.detail ? ": " : "");
		text_add_one_line(&why, err.detail);
		report_warning("cannot get Docker's login for %s: %s", registry, why.data);
	}
	return login.basic || login.identity_token ? login
						   : from_file(json_get(config, "auths"), server);
}

void oci_login_release(struct oci_login *login)
{
	free(login->basic);
	free(login->identity_token);
}
