#include "serve/gateway/keys.h"

#include <sodium.h>

#include "sandbox/named.h"
#include "serve/gateway/documents.h"
#include "serve/gateway/gateway.h"
#include "util/files.h"
#include "util/text.h"

#define KEY_BYTES 20
#define HASH_BYTES 32

static struct buf secret;

/* A key is random, so a quick hash is as good as a slow one. */
static struct token hash_of(const char *text, const struct buf *key)
{
	unsigned char hash[HASH_BYTES];
	struct token hex;

	crypto_generichash(hash, sizeof(hash), (const unsigned char *)text, strlen(text),
			   key ? (const unsigned char *)key->data : NULL, key ? key->len : 0);
	sodium_bin2hex(hex.text, sizeof(hex.text), hash, sizeof(hash));
	return hex;
}

static bool is_same(const char *offered, const struct token *known)
{
	return offered && strlen(offered) == strlen(known->text) &&
	       sodium_memcmp(offered, known->text, strlen(known->text)) == 0;
}

/* Each key is an empty file or document, NAME.HASH. */
static bool list_files(struct strlist *files, struct err *err)
{
	if (gateway.documents) {
		gateway.documents->list(KEY_DOCUMENTS ".", files);
		return true;
	}

	AUTO(free) char *dir = gateway_path("keys");

	return list_dir(dir, files, err);
}

static cJSON *new_document(void)
{
	cJSON *document = cJSON_CreateObject();

	json_add_int(document, "version", 1);
	return document;
}

static bool add_file(const char *file, struct err *err)
{
	if (gateway.documents) {
		AUTO(free) char *name = xasprintf(KEY_DOCUMENTS ".%s", file);
		AUTO(cJSON_Delete) cJSON *document = new_document();

		return gateway.documents->write(name, document, err);
	}

	AUTO(free) char *dir = gateway_path("keys");
	AUTO(free) char *path = path_join(dir, file);

	return make_dirs(dir, err) && write_file_atomic(path, "", 0, 0600, err);
}

static bool remove_file(const char *file, struct err *err)
{
	if (gateway.documents) {
		AUTO(free) char *name = xasprintf(KEY_DOCUMENTS ".%s", file);
		AUTO(cJSON_Delete) cJSON *document = gateway.documents->peek(name);

		return gateway.documents->remove(name, document, err);
	}

	AUTO(free) char *dir = gateway_path("keys");
	AUTO(free) char *path = path_join(dir, file);

	return remove_tree(path, err) && sync_path(dir, err);
}

char *key_add(const char *name, struct err *err)
{
	unsigned char bytes[KEY_BYTES];
	char hex[KEY_BYTES * 2 + 1];

	if (!named_check_name(name, err)) {
		struct err why = *err;

		err_set(err, ERR_USAGE, "'%s' cannot name a key", name);
		err_hint(err, "%s", why.hint);
		return NULL;
	}
	randombytes_buf(bytes, sizeof(bytes));

	/* The form that E2B's SDKs insist on. */
	AUTO(free) char *key =
		xasprintf("e2b_%s", sodium_bin2hex(hex, sizeof(hex), bytes, sizeof(bytes)));
	AUTO(free) char *file = xasprintf("%s.%s", name, hash_of(key, NULL).text);

	return add_file(file, err) ? take_ptr(&key) : NULL;
}

bool key_remove(const char *name, struct err *err)
{
	AUTO(free) char *prefix = xasprintf("%s.", name);
	AUTO(strlist_release) struct strlist files = { 0 };
	size_t removed = 0;

	if (!list_files(&files, err))
		return false;
	for (size_t i = 0; i < files.count; i++) {
		if (!skip_prefix(files.items[i], prefix))
			continue;
		if (!remove_file(files.items[i], err))
			return false;
		removed++;
	}
	if (removed)
		return true;
	err_set(err, ERR_NOT_FOUND, "there is no key named '%s'", name);
	return err_hint(err, "`esq gateway key ls` lists them");
}

bool key_list(struct strlist *names, struct err *err)
{
	AUTO(strlist_release) struct strlist files = { 0 };

	if (!list_files(&files, err))
		return false;
	for (size_t i = 0; i < files.count; i++)
		if (files.items[i][0] != '.')
			strlist_add_owned(names,
					  xstrndup(files.items[i], strcspn(files.items[i], ".")));
	strlist_sort_unique(names);
	return true;
}

bool key_exists(const char *name)
{
	AUTO(strlist_release) struct strlist names = { 0 };

	return key_list(&names, &(struct err){ 0 }) && strlist_contains(&names, name);
}

char *key_identify(const char *key)
{
	AUTO(strlist_release) struct strlist files = { 0 };

	if (!key || !list_files(&files, &(struct err){ 0 }))
		return NULL;

	const struct token hash = hash_of(key, NULL);

	for (size_t i = 0; i < files.count; i++) {
		const char *dot = strchr(files.items[i], '.');

		if (dot && is_same(dot + 1, &hash))
			return xstrndup(files.items[i], (size_t)(dot - files.items[i]));
	}
	return NULL;
}

/* That of the first gateway to store one counts. */
static bool agree_on_secret(const unsigned char *fresh, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *own = new_document();
	AUTO(buf_release) struct buf encoded = { 0 };

	base64_encode(&encoded, fresh, HASH_BYTES);
	json_add_string(own, "bytes", encoded.data);
	if (!gateway.documents->write("secret", own, err) && !is_outdated(err))
		return false;
	*err = (struct err){ 0 };

	AUTO(cJSON_Delete) cJSON *agreed = gateway.documents->peek("secret");

	base64_decode(&secret, text_of(agreed, "bytes"), strlen(text_of(agreed, "bytes")));
	return true;
}

bool tokens_open(struct err *err)
{
	AUTO(free) char *path =
		gateway.documents ? xstrdup("the Secret esq.secret") : gateway_path("secret");
	unsigned char fresh[HASH_BYTES];

	randombytes_buf(fresh, sizeof(fresh));
	if (gateway.documents ? !agree_on_secret(fresh, err)
			      : (!path_exists(path) &&
				 !write_file_atomic(path, fresh, sizeof(fresh), 0600, err)) ||
					!read_file(path, HASH_BYTES, &secret, err))
		return false;
	if (secret.len == HASH_BYTES)
		return true;
	err_set(err, ERR_INVALID, "%s is damaged", path);
	return err_hint(err, "remove it; clients must then connect to their sandboxes again");
}

struct token token_for(const char *purpose, const char *subject)
{
	AUTO(free) char *text = xasprintf("%s\n%s", purpose, subject);

	return hash_of(text, &secret);
}

bool token_is(const char *offered, const char *purpose, const char *subject)
{
	const struct token token = token_for(purpose, subject);

	return is_same(offered, &token);
}
