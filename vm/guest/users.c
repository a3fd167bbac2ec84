#include "vm/guest/users.h"

#include "mux/protocol.h"
#include "mux/record.h"
#include "util/text.h"

#define NAME_LIMIT 32
#define USERS_LIMIT 59000
#define FIRST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_"

static void add_text(cJSON *user, const char *key, const struct record *record, uint8_t tag)
{
	AUTO(free) char *text = record_string(record, tag);

	json_add_string(user, key, text ? text : "");
}

cJSON *users_list(struct vm *vm, struct err *err)
{
	AUTO(buf_release) struct buf records = { 0 };
	struct record record;

	if (!vm_task(vm, STRINGS("user-list"), NULL, 0, &records, err)) {
		err_wrap(err, "cannot list the guest's users");
		return NULL;
	}

	cJSON *users = cJSON_CreateArray();

	for (size_t count = 0; count < USERS_LIMIT; count++) {
		if (record_parse(buf_str(&records), records.len, records.len, &record) != PARSE_OK)
			break;

		cJSON *user = json_add_object(users, NULL);

		add_text(user, "name", &record, TAG_USER);
		json_add_int(user, "uid", (uint32_t)record_number(&record, TAG_UID));
		json_add_int(user, "gid", (uint32_t)record_number(&record, TAG_GID));
		add_text(user, "home", &record, TAG_HOME);
		add_text(user, "shell", &record, TAG_SHELL);
		buf_consume(&records, RECORD_HEADER_SIZE + record.size);
	}
	return users;
}

/* NULL, with ERR_NOT_FOUND if the list was read. */
static cJSON *find_user(struct vm *vm, const char *name, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *users = users_list(vm, err);
	cJSON *user;

	cJSON_ArrayForEach(user, users)
		if (streq(json_string(json_get(user, "name")), name))
			return cJSON_DetachItemViaPointer(users, user);
	if (users) {
		err_set(err, ERR_NOT_FOUND, "the guest has no ordinary user '%s'", name);
		err_hint(err, "see who there is with: esq user ls");
	}
	return NULL;
}

bool users_check_name(const char *name, struct err *err)
{
	const char *rest = name + strspn(name, FIRST_CHARACTERS "0123456789-");

	if (strspn(name, FIRST_CHARACTERS) && (!*rest || streq(rest, "$")) &&
	    strlen(name) <= NAME_LIMIT)
		return true;
	err_set(err, ERR_INVALID, "'%s' cannot be a user's name", name);
	return err_hint(err, "use up to 32 letters, digits, _ and -, starting with a letter or _");
}

static bool check_new_name(struct vm *vm, const char *name, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *user = find_user(vm, name, err);

	if (user)
		return err_set(err, ERR_NAME_TAKEN, "the user '%s' exists already", name);
	return err->kind == ERR_NOT_FOUND;
}

cJSON *users_add(struct vm *vm, const char *name, struct err *err)
{
	if (!users_check_name(name, err) || !check_new_name(vm, name, err))
		return NULL;
	if (vm_task(vm, STRINGS("user-add", name), NULL, 0, NULL, err))
		return find_user(vm, name, err);
	err_wrap(err, "cannot add the user '%s'", name);
	return NULL;
}

bool users_remove(struct vm *vm, const char *name, bool keep_home, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *user = find_user(vm, name, err);

	return user && (vm_task(vm, STRINGS("user-remove", name, keep_home ? "keep-home" : NULL),
				NULL, 0, NULL, err) ||
			err_wrap(err, "cannot remove the user '%s'", name));
}
