#include "image/fetch/first_use.h"

#include <time.h>

#include "util/files.h"
#include "util/text.h"

#define RECORD_VERSION 1
#define FOLDER "wheel-hashes"

bool first_use_recall(const struct store *store, const char *wheel_file, struct sha256 *hash,
		      struct err *err)
{
	AUTO(free) char *name = xasprintf(FOLDER "/%s.json", wheel_file);
	AUTO(free) char *path = path_join(store->state, name);

	*hash = (struct sha256){ 0 };
	if (!path_exists(path))
		return true;

	AUTO(cJSON_Delete) cJSON *record =
		store_read_record(store->state, name, RECORD_VERSION, err);
	const char *hex = json_string(json_get(record, "sha256"));

	if (hex && sha256_is_valid(hex)) {
		memcpy(hash->hex, hex, sizeof(hash->hex));
		return true;
	}
	if (record)
		err_set(err, ERR_INVALID, "%s is damaged: it has no SHA-256", path);
	if (!err->hint[0])
		err_hint(err, "give the hash with --sha256, or delete that file to record it anew");
	return false;
}

bool first_use_record(const struct store *store, const char *wheel_file, const char *hash,
		      struct err *err)
{
	AUTO(free) char *dir = path_join(store->state, FOLDER);
	AUTO(free) char *name = xasprintf(FOLDER "/%s.json", wheel_file);
	AUTO(free) char *path = path_join(store->state, name);
	AUTO(cJSON_Delete) cJSON *record = cJSON_CreateObject();

	json_add_int(record, "version", RECORD_VERSION);
	json_add_string(record, "sha256", hash);
	json_add_string(record, "recordedAt", format_time(time(NULL)).text);
	return make_dirs(dir, err) && json_write_file(path, record, err);
}
