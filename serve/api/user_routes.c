/* Control routes for the guest's users. */
#include "serve/api/routes.h"
#include "vm/guest/users.h"

bool route_users(struct request *request, struct err *err)
{
	cJSON *users = users_list(request->lease.vm, err);

	if (!users)
		return false;

	cJSON *reply = cJSON_CreateObject();

	json_add(reply, "users", users);
	return reply_json(request, reply);
}

static const char *read_name(const cJSON *body, struct err *err)
{
	const char *name = json_string(json_get(body, "name"));

	if (body && !name)
		err_set(err, ERR_INVALID, "'name' must be a string");
	return name;
}

bool route_add_user(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = request_fields(request, STRINGS("name"), err);
	const char *name = read_name(body, err);
	cJSON *user = name ? users_add(request->lease.vm, name, err) : NULL;

	return user && reply_json(request, user);
}

bool route_remove_user(struct request *request, struct err *err)
{
	AUTO(cJSON_Delete) cJSON *body = request_json(request, err);
	const char *name = read_name(body, err);
	const cJSON *keep = json_get(body, "keepHome");

	if (!name)
		return false;
	if (json_unknown_key(body, STRINGS("name", "keepHome")) || (keep && !cJSON_IsBool(keep)))
		return err_set(err, ERR_INVALID,
			       "the only other field is 'keepHome', true or false");
	return users_remove(request->lease.vm, name, cJSON_IsTrue(keep), err) &&
	       reply_json(request, cJSON_CreateObject());
}
