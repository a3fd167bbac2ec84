#include "serve/gateway/kubernetes/bucket.h"

#include <inttypes.h>
#include <sodium.h>
#include <stdatomic.h>
#include <stdio.h>

#include "serve/gateway/gateway.h"
#include "serve/gateway/keys.h"
#include "serve/gateway/kubernetes/grant.h"
#include "serve/gateway/kubernetes/pod_protocol.h"
#include "serve/gateway/records.h"
#include "serve/gateway/templates/stored.h"
#include "util/files.h"

struct objects *bucket;

bool bucket_open(struct err *err)
{
	return (bucket = objects_open(gateway.cluster.store, err));
}

/* By the gateways' secret, so that those of another namespace can share the store unharmed. */
static struct short_text own_name(const char *subject)
{
	const struct token token = token_for("store", subject);

	return short_digest(token.text, strlen(token.text));
}

struct short_text bucket_folder_for(const char *templates)
{
	return own_name(path_name(templates));
}

struct short_text bucket_folder(const char *key)
{
	AUTO(free) char *templates = stored_folder(key);

	return bucket_folder_for(templates);
}

bool bucket_use_folder(const char *folder, struct err *err)
{
	AUTO(free) char *mark = path_join(own_name("").text, folder);

	return objects_put(bucket, mark, "", 0, err);
}

static bool add_name(const struct object_info *object, void *names, struct err *err)
{
	(void)err;
	strlist_add(names, object->name);
	return true;
}

bool bucket_list_folders(struct strlist *folders, struct err *err)
{
	return objects_list(bucket, own_name("").text, add_name, folders, err);
}

struct short_text bucket_new_label(void)
{
	struct short_text label;

	snprintf(label.text, sizeof(label.text), "%" PRId64 "x%08x%08x", unix_ms(),
		 randombytes_random(), randombytes_random());
	return label;
}

int64_t bucket_label_time(const char *label)
{
	return strtoll(label, NULL, 10);
}

/* Each grant has its own limit of requests, so no two may be alike. */
static int64_t new_expiry(void)
{
	static _Atomic int64_t latest;
	int64_t before = latest, expiry;

	do
		expiry = MAX(before + 1, unix_ms() + POD_CALL_MS);
	while (!atomic_compare_exchange_weak(&latest, &before, expiry));
	return expiry;
}

bool bucket_grant(cJSON *call, const char *key, const char *label, bool writes, struct err *err)
{
	struct grant grant = { bucket_folder(key), .writes = writes, .expires_at = new_expiry() };
	const char *address = gateway.cluster.address;
	AUTO(free) char *endpoint = xasprintf(
		strchr(address, ':') ? "http://[%s]:%d" : "http://%s:%d", address, STORE_PORT);
	cJSON *store = json_add_object(call, "store");

	snprintf(grant.label.text, sizeof(grant.label.text), "%s", label);

	AUTO(free) char *text = grant_print(&grant);

	json_add_string(call, "label", label);
	json_add_string(store, "endpoint", endpoint);
	json_add_string(store, "grant", text);
	return !writes || bucket_use_folder(grant.folder.text, err);
}

static char *manifest_of(const char *key, const char *label)
{
	return xasprintf("%s/" PORTABLE_MANIFESTS "/%s", bucket_folder(key).text, label);
}

bool bucket_has_export(const char *key, const char *label, bool *has, struct err *err)
{
	AUTO(free) char *manifest = manifest_of(key, label);

	return objects_has(bucket, manifest, has, err);
}

void bucket_drop_export(const char *key, const char *label)
{
	AUTO(free) char *manifest = manifest_of(key, label);

	if (*label)
		objects_delete(bucket, manifest, &(struct err){ 0 });
}
