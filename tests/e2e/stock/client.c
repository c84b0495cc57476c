/* Uses libtorque as a site's own program would, and prints what the server answers. */

#include <pbs_error.h>
#include <pbs_ifl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static int server;

static void require(int succeeded, const char *call) {
    if (!succeeded) {
        fprintf(stderr, "%s: %d %s\n", call, pbs_errno, pbs_geterrmsg(server));
        exit(1);
    }
}

/* Prints the first object's name and one of its attributes. */
static void show(struct batch_status *status, const char *name) {
    require(status != NULL, name);
    for (struct attrl *it = status->attribs; it; it = it->next)
        if (strcmp(it->name, name) == 0) printf("%s %s=%s\n", status->name, name, it->value);
    pbs_statfree(status);
}

int main(void) {
    server = pbs_connect(pbs_default());
    if (server < 0) return 2;
    show(pbs_statserver(server, NULL, NULL), "default_queue");
    show(pbs_statque(server, "", NULL, NULL), "queue_type");
    show(pbs_statnode(server, "", NULL, NULL), "np");

    struct attropl hold = {.name = ATTR_h, .value = "u", .op = SET};
    struct attropl gpus = {&hold, ATTR_l, "nodes", "1:gpus=2", SET};
    struct attropl output = {&gpus, ATTR_o, NULL, getenv("OUTPUT"), SET};
    struct attropl name = {&output, ATTR_N, NULL, "first", SET};
    char *job = pbs_submit(server, &name, "script", "", NULL);
    require(job != NULL, "pbs_submit");
    show(pbs_statjob(server, job, NULL, NULL), "job_state");

    struct attrl rename = {.name = ATTR_N, .value = "second", .op = SET};
    require(pbs_alterjob(server, job, &rename, NULL) == 0, "pbs_alterjob");
    struct attropl held = {.name = ATTR_state, .value = "H", .op = EQ};
    show(pbs_selstat(server, &held, NULL), "Job_Name");
    char **found = pbs_selectjob(server, &held, NULL);
    require(found != NULL, "pbs_selectjob");
    printf("%s is at %s\n", found[0], pbs_locjob(server, job, NULL));
    require(pbs_rlsjob(server, job, "u", NULL) == 0, "pbs_rlsjob");

    printf("an unknown job gives %d\n", pbs_deljob(server, "99.head", NULL));
    return pbs_disconnect(server);
}
