#include "vm/net/proxy/secrets.h"

#include <sodium.h>
#include <sys/stat.h>

#include "util/files.h"

#define REMEMBERED_LIMIT (2 * POLICY_RULE_LIMIT)
#define BLANKS " \t\n"

/* NAME=VALUE. setenv is not safe among threads, and children would inherit it. */
static struct strlist provided;
static pthread_mutex_t provided_lock = PTHREAD_MUTEX_INITIALIZER;

static bool add_secret(const char *secret, const char *source, struct strlist *out, struct err *err)
{
	if (!secret || !secret[strspn(secret, BLANKS)]) {
		err_set(err, ERR_INVALID, "%s is missing or blank", source);
		return err_hint(err, "put the real secret there, on the host, before esq starts");
	}
	if (!is_printable_ascii(secret) || strlen(secret) > POLICY_STRING_LIMIT)
		return err_set(err, ERR_INVALID,
			       "%s must hold one line of printable ASCII, of at most 16 KiB",
			       source);
	strlist_add(out, secret);
	return true;
}

static bool read_secret_file(const char *path, struct strlist *out, struct err *err)
{
	AUTO(buf_release) struct buf text = { 0 };
	struct stat st;

	/* A pipe could be read only once, and might never answer. */
	if (stat(path, &st) == 0 && !S_ISREG(st.st_mode))
		return err_set(err, ERR_INVALID, "secretFile %s is not a regular file", path);
	if (!read_text_file(path, 4 * POLICY_STRING_LIMIT, &text, err)) {
		err->kind = ERR_INVALID;
		return false;
	}
	while (text.len && strchr(BLANKS, text.data[text.len - 1]))
		buf_truncate(&text, text.len - 1);

	const char *secret = buf_str(&text);
	bool added = add_secret(secret + strspn(secret, BLANKS), "secretFile", out, err);

	if (text.len)
		sodium_memzero(text.data, text.len);
	return added;
}

bool secret_read(const struct credential *credential, struct strlist *out, struct err *err)
{
	if (credential->secret_file)
		return read_secret_file(credential->secret_file, out, err);

	pthread_mutex_lock(&provided_lock);
	const char *given = strlist_get_env(&provided, credential->secret_env);
	bool added = add_secret(given ? given : getenv(credential->secret_env),
				"the variable that secretEnv names", out, err);
	pthread_mutex_unlock(&provided_lock);
	return added;
}

bool secret_provide(const char *name, const char *secret, struct err *err)
{
	AUTO(secrets_release) struct strlist copies = { 0 };

	if (!add_secret(secret, "the key", &copies, err))
		return false;
	strlist_printf(&copies, "%s=%s", name, secret);
	pthread_mutex_lock(&provided_lock);
	strlist_put_env(&provided, copies.items[1]);
	pthread_mutex_unlock(&provided_lock);
	return true;
}

/* A server drops the spaces around a header's value, and would repeat the secret without them. */
static const char *trim_spaces(char *secret)
{
	for (size_t len = strlen(secret); len && secret[len - 1] == ' '; len--)
		secret[len - 1] = '\0';
	return secret + strspn(secret, " ");
}

/* Moves the secret to the end of the list, so that the one longest out of use is dropped first. */
static void remember(struct strlist *seen, const char *secret)
{
	size_t index = 0;

	while (index < seen->count && !streq(seen->items[index], secret))
		index++;
	if (index < seen->count)
		strlist_remove(seen, index);
	else if (seen->count == REMEMBERED_LIMIT)
		strlist_remove(seen, 0);
	strlist_add(seen, secret);
}

void secrets_collect(struct policy *policy, struct strlist *out)
{
	AUTO(secrets_release) struct strlist current = { 0 };

	for (size_t i = 0; i < policy->rule_count; i++)
		if (policy->rules[i].credential.header)
			secret_read(&policy->rules[i].credential, &current, &(struct err){ 0 });

	pthread_mutex_lock(&policy->secrets_lock);
	for (size_t i = 0; i < current.count; i++)
		remember(&policy->secrets_seen, trim_spaces(current.items[i]));
	strlist_add_all(out, strlist_vector(&policy->secrets_seen));
	pthread_mutex_unlock(&policy->secrets_lock);
}

static bool holds_secret(const char *text, const struct strlist *secrets)
{
	for (size_t i = 0; i < secrets->count; i++)
		if (strstr(text, secrets->items[i]))
			return true;
	return false;
}

bool secrets_check(struct policy *policy, struct err *err)
{
	AUTO(secrets_release) struct strlist secrets = { 0 };
	const cJSON *variables = json_get(policy->document, "guestEnv");
	const cJSON *variable;

	for (size_t i = 0; i < policy->rule_count; i++) {
		const struct credential *credential = &policy->rules[i].credential;

		if (credential->header && !secret_read(credential, &secrets, err))
			return err_wrap(err, "allow[%zu]: credential", i);
	}
	for (size_t i = 0; i < policy->rule_count; i++) {
		const struct credential *credential = &policy->rules[i].credential;

		if (credential->header && holds_secret(credential->placeholder, &secrets))
			return err_set(err, ERR_INVALID,
				       "allow[%zu]: credential: placeholder holds a real secret",
				       i);
	}
	cJSON_ArrayForEach(variable, variables)
		if (holds_secret(variable->valuestring, &secrets))
			return err_set(err, ERR_INVALID, "a value of guestEnv holds a real secret");
	secrets_collect(policy, &secrets);
	return true;
}
