/* The guest's accounts. The agent edits their files itself, since an image may have no useradd. */
#ifndef ESQ_AGENT_TASKS_USERS_H
#define ESQ_AGENT_TASKS_USERS_H

/* user-add NAME */
int user_add_task(int argc, char **argv);

/* user-remove NAME [keep-home]: also kills the user's processes. */
int user_remove_task(int argc, char **argv);

/* user-list: writes a RECORD_USER for each account that is not the system's. */
int user_list_task(int argc, char **argv);

/* user-find USER[:GROUP]: writes its RECORD_USER, or nothing if the guest lacks it. */
int user_find_task(int argc, char **argv);

#endif
