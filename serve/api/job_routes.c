/* The control route that lists jobs. All else is done to them through /esq/v1/process. */
#include "serve/api/routes.h"
#include "vm/jobs.h"

bool route_jobs(struct request *request, struct err *err)
{
	cJSON *jobs = vm_list_jobs(request->lease.vm, err);

	if (!jobs)
		return false;

	cJSON *reply = cJSON_CreateObject();

	json_add(reply, "jobs", jobs);
	return reply_json(request, reply);
}
