// Package python_test runs the Python package against the built programs.
package python_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lubdub-go/lubdub/internal/test/fleettest"
	"github.com/lubdub-go/lubdub/internal/test/programtest"
	"github.com/lubdub-go/lubdub/internal/test/storetest"
	"github.com/lubdub-go/lubdub/pkg/failover"
	"github.com/lubdub-go/lubdub/pkg/fleet"
)

// fleetFile keeps the default limits on silence, which no busy machine reaches.
const fleetFile = `
policy: {beat_interval: 500ms, max_attempts: 1}
agents: {a: {}, chat: {loop_nudge: 2}}
`

type rig struct {
	*programtest.Shell
	t     *testing.T
	store storetest.Store
}

func newRig(t *testing.T) rig {
	t.Parallel()
	programtest.Need(t, "python3", "-c", "int | str")
	source := filepath.Join(programtest.Root(), "integrations/python/src")
	r := rig{t: t, store: storetest.SQLite(t)}
	r.Shell = programtest.New(t, r.store.Env()...).With("PYTHONPATH="+source, "PYTHONDONTWRITEBYTECODE=1", "PYTHONUNBUFFERED=1")
	r.OK("lubdub", "apply", r.Write("fleet.yaml", fleetFile))
	return r
}

func (r rig) script(code string) string {
	return r.Write("agent.py", "import asyncio, os, time\nimport lubdub\n"+code)
}

func (r rig) underSidecar(code string) *programtest.Process {
	return r.Start("heartbeat-writer", "--agents", "a,b,chat", "--", "python3", r.script(code))
}

func (r rig) throughAMonitor(code string) *programtest.Process {
	url := r.Start("lubdub", "monitor", "--listen", "127.0.0.1:0").URL()
	return r.With("LUBDUB_URL="+url).Start("python3", r.script(code))
}

func (r rig) add(id string, flags ...string) {
	r.OK(append([]string{"lubdub", "task", "add", id, "--id", id, "--to", "a"}, flags...)...)
}

func (r rig) await(id string, status fleet.TaskStatus) (task fleet.Task) {
	r.t.Helper()
	programtest.Until(r.t, id+" to be "+string(status), func() bool {
		task = programtest.JSON[fleet.Task](r.Shell, "lubdub", "task", "show", id)
		return task.Status == status
	})
	return task
}

func (r rig) awaitActivity(name string, activity failover.Activity, text string) {
	r.t.Helper()
	programtest.Until(r.t, name+" to be "+string(activity)+": "+text, func() bool {
		for _, a := range programtest.JSON[failover.Report](r.Shell, "lubdub", "status").Agents {
			if a.Name == name && a.Activity == activity && strings.Contains(a.Reason, text) {
				return true
			}
		}
		return false
	})
}

// Each handler prints its task, and then waits to be cancelled, unless the task is "quick".
var patientHandlers = map[string]string{
	"plain": `
def handle(claim):
    print("got", claim.id)
    if claim.id != "quick":
        claim.progress(checkpoint="saved")
        claim.cancelled.wait()
    return "done"
lubdub.work("a", handle, drain=0.1)`,
	"asyncio": `
async def handle(claim):
    print("got", claim.id)
    if claim.id != "quick":
        claim.progress(checkpoint="saved")
        await asyncio.sleep(3600)
    return "done"
lubdub.work("a", handle, drain=0.1)`,
}

func TestAHandlerIsCancelledByATimeoutAnOperatorAndAShutdown(t *testing.T) {
	for name, code := range patientHandlers {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			worker := r.underSidecar(code)
			r.add("slow", "--timeout", "1s")
			assert.Contains(t, r.await("slow", fleet.Failed).ErrorMessage, "timeout of 1s")

			r.add("unwanted")
			worker.Await("got unwanted")
			r.OK("lubdub", "task", "cancel", "unwanted")
			r.add("quick")
			assert.Equal(t, "done", r.await("quick", fleet.Completed).Results)

			r.add("unfinished")
			worker.Await("got unfinished")
			worker.Signal(syscall.SIGTERM)
			assert.Zero(t, worker.Wait().Status, worker.Stderr())
			task := r.await("unfinished", fleet.Pending)
			assert.Equal(t, []any{0, "saved"}, []any{task.Attempts, task.Checkpoint})
		})
	}
}

func TestWithNoSidecarAHandlerHearsOfALostClaim(t *testing.T) {
	r := newRig(t)
	r.add("unwanted")
	r.throughAMonitor(patientHandlers["asyncio"]).Await("got unwanted")
	r.OK("lubdub", "task", "cancel", "unwanted")
	r.add("quick")
	r.await("quick", fleet.Completed)
}

func TestADrainChargesWorkThatHadHung(t *testing.T) {
	r := newRig(t)
	r.add("hung")
	worker := r.underSidecar(patientHandlers["asyncio"])
	worker.Await("got hung")
	r.OK("lubdub", "apply", r.Write("fleet.yaml", "policy: {beat_interval: 500ms, functional_threshold: 1s, stuck_warn: 2s}"))
	programtest.Until(t, "the work to have hung", func() bool {
		task := programtest.JSON[fleet.Task](r.Shell, "lubdub", "task", "show", "hung")
		return task.Checkpoint != "" && time.Since(task.ClaimedAt) > 3*time.Second && r.Run("failover-check").Status != 0
	})
	worker.Signal(syscall.SIGTERM)
	worker.Wait()
	assert.Equal(t, 1, r.await("hung", fleet.Pending).Attempts)
}

func TestNoOutcomeLeavesATaskHeld(t *testing.T) {
	r := newRig(t)
	r.underSidecar(`
def handle(claim):
    if claim.id == "raises":
        raise KeyError("\udc80 gone")
    if claim.id == "unknown-reason":
        raise lubdub.Failure("tired", reason="boredom")
    return {"dict": {}, "huge": "x" * (9 << 20), "broken": "\udc80"}[claim.id]
lubdub.work("a", handle)`)
	for id, why := range map[string]string{
		"raises": "KeyError", "unknown-reason": "tired", "dict": "returned dict", "huge": "over the limit", "broken": "UTF-8",
	} {
		r.add(id)
		assert.Contains(t, r.await(id, fleet.Failed).ErrorMessage, why)
	}
}

func TestAHandlerDelegatesAndWaits(t *testing.T) {
	r := newRig(t)
	r.add("whole")
	worker := r.underSidecar(`
async def handle(claim):
    client = lubdub.Client()
    client.add("a part", to="other", id="part")
    try:
        await client.wait_async("part", timeout=0.1)
    except TimeoutError:
        print("timed out")
        return "with " + await client.wait_async("part")
asyncio.run(lubdub.work_async("a", handle, concurrency=2))`)
	worker.Await("timed out") // or the part could be done within the first wait
	r.awaitActivity("a", failover.Waiting, "waiting for task part")
	r.Start("lubdub", "work", "other", "--", "cat")
	assert.Equal(t, "with a part", r.await("whole", fleet.Completed).Results)
}

func TestAWaitThroughAMonitorOutlastsTheStepClock(t *testing.T) {
	r := newRig(t)
	r.OK("lubdub", "apply", r.Write("fleet.yaml", "policy: {step_warn: 3s, step_release: 4s, max_attempts: 1}"))
	r.add("whole")
	r.throughAMonitor(`
def handle(claim):
    client = lubdub.Client()
    try:
        client.wait(client.add("a part", to="other").id, timeout=7)
    except TimeoutError:
        return "gave up"
lubdub.work("a", handle)`)
	assert.Equal(t, "gave up", r.await("whole", fleet.Completed).Results)
}

func TestTurnsThatLoopOrHangAreAborted(t *testing.T) {
	r := newRig(t)
	agent := r.underSidecar(`
try:
    with lubdub.turn("chat") as turn:
        while True:
            with turn.tool("search", {"for": "the same"}) as call:
                call.result = "nothing"
            if turn.nudge():
                print("nudged")
            time.sleep(0.1)
except lubdub.Aborted as why:
    print(why)

async def hang():
    with lubdub.turn("chat") as turn, turn.tool("fetch", "a page"):
        await asyncio.sleep(3600)
try:
    asyncio.run(hang())
except lubdub.Aborted as why:
    print(why)`)
	agent.Await("nudged")
	r.OK("lubdub", "apply", r.Write("fleet.yaml", `
policy: {beat_interval: 500ms, functional_threshold: 2s, stuck_warn: 3s, stuck_dead: 4s}
agents: {a: {}, chat: {loop_nudge: 2, loop_warn: 3, loop_abort: 5, tool_expect: 1s}}`))
	agent.Await("repeated")
	agent.Await("in the tool fetch")
}

func TestATurnIsToldAgainToASidecarThatRestarts(t *testing.T) {
	r := newRig(t)
	folder, err := os.MkdirTemp("", "s") // a socket's path is short
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	r.Shell = r.With("LUBDUB_SOCKET=" + folder + "/s")
	r.Start("python3", r.script("with lubdub.turn('a') as turn, turn.tool('build', 1):\n    time.sleep(3600)"))
	for _, release := range []string{"v1", "v2"} {
		sidecar := r.Start("heartbeat-writer", "--agents", "a", "--release", release)
		programtest.Until(t, "the turn to be shown by "+release, func() bool {
			for _, i := range programtest.JSON[failover.Report](r.Shell, "lubdub", "status").Agents[0].Instances {
				if i.Release == release && strings.Contains(i.Reason, "in the tool build") {
					return true
				}
			}
			return false
		})
		sidecar.Signal(syscall.SIGKILL)
		sidecar.Wait()
	}
}

func TestWithNoSidecarATurnDoesNothingAndAWorkerSaysWhatItNeeds(t *testing.T) {
	r := newRig(t)
	result := r.Run("python3", r.script(`
with lubdub.turn("a") as turn, turn.model():
    print("ran")
lubdub.work("a", str)`))
	assert.Equal(t, "ran\n", result.Stdout)
	assert.Contains(t, result.Stderr, "Run this under heartbeat-writer, or set LUBDUB_URL.")
}

func TestAReportThatIsRefusedCostsNoOtherItsPlace(t *testing.T) {
	r := newRig(t)
	r.underSidecar(`
try:
    with lubdub.turn("chat") as turn:
        time.sleep(0.5)
        with turn.model() as call:
            call.tokens = object()
        raise lubdub.Failure("no", reason="misspelt")
except lubdub.Failure:
    pass
with lubdub.turn("chat") as turn, turn.wait("an approval"):
    time.sleep(3600)`)
	r.awaitActivity("chat", failover.Waiting, "an approval") // a turn whose end was lost would hang beside it
}

func TestThePackagesOwnUnitTests(t *testing.T) {
	newRig(t).OK("python3", "-m", "unittest", "discover", filepath.Join(programtest.Root(), "integrations/python/tests"))
}

func TestAWorkerOutlivesARestoreThatTakesItsTaskAway(t *testing.T) {
	r := newRig(t)
	r.OK("lubdub", "backup", "before.db")
	r.add("gone")
	worker := r.underSidecar(`
def handle(claim):
    print("got", claim.id)
    while claim.id == "gone":
        claim.progress()
        time.sleep(0.05)
lubdub.work("a", handle)`)
	worker.Await("got gone")
	r.OK("lubdub", "restore", "before.db")
	r.add("next")
	r.await("next", fleet.Completed)
}

// helpers has a handler that gives a step to each kind of helper in turn, and is silent itself.
const helpers = `
import multiprocessing, subprocess, sys, threading
from concurrent.futures import ThreadPoolExecutor
def step(name):
    with lubdub.turn("a") as turn, turn.tool(name, 1):
        print("in", name)
        while not os.path.exists(name):
            time.sleep(0.05)
        if name in ("fork", "spawn"):
            os._exit(1)
def run(kind, name):
    helper = kind(target=step, args=[name])
    helper.start()
    helper.join()
def work():
    for name in "fork", "spawn":
        run(multiprocessing.get_context(name).Process, name)
    run(threading.Thread, "thread")
    threads.submit(step, "old-thread").result()
    processes.apply(step, ["old-process"])
    subprocess.run([sys.executable, "-c", "import agent; agent.step('program')"], check=True)
    return "done"
if __name__ == "__main__":
    threads, processes = ThreadPoolExecutor(1), multiprocessing.get_context("spawn").Pool(1)
    threads.submit(int).result()
    async def handle(claim):
        if claim.id == "other":
            await asyncio.sleep(3600)
        return await asyncio.get_running_loop().run_in_executor(None, work)
    lubdub.work("a", handle, concurrency=2)`

var helperKinds = []string{"fork", "spawn", "thread", "old-thread", "old-process", "program"}

func TestAHelpersTurnServesTheClaimAndItsDeathFailsNoTask(t *testing.T) {
	r := newRig(t)
	r.OK("lubdub", "task", "add", strings.Repeat("too long for a host to remember ", 3000), "--id", "job", "--to", "a")
	r.underSidecar(helpers)
	for _, helper := range helperKinds {
		programtest.Until(t, "a turn that serves the claim, in the "+helper, func() bool {
			agent := programtest.JSON[failover.Report](r.Shell, "lubdub", "status").Agents[0]
			return len(agent.Turns) == 1 && agent.Turns[0].Task == "job" && strings.Contains(agent.Reason, "tool "+helper)
		})
		r.Write(helper, "")
	}
	assert.Zero(t, r.await("job", fleet.Completed).Attempts)
}

func TestWithNoSidecarHelpersRenewTheClaimsThatTheyMayWorkFor(t *testing.T) {
	r := newRig(t)
	r.OK("lubdub", "apply", r.Write("fleet.yaml", "policy: {beat_interval: 500ms, functional_threshold: 2s}"))
	r.add("other")
	r.add("job")
	worker := r.throughAMonitor(helpers)
	f := fleettest.New(t, r.store.Open(t))
	activeAt := func(id string) time.Time { return f.Task(id).ActiveAt }
	for _, helper := range helperKinds {
		worker.Await("in " + helper)
		began := time.Now()
		programtest.Until(t, "a renewal from the "+helper, func() bool { return activeAt("job").Sub(began) > time.Second })
		if knowsItsTask := helper == "fork" || strings.HasSuffix(helper, "thread"); knowsItsTask {
			assert.Less(t, activeAt("other").Sub(began), time.Second, helper)
		}
		r.Write(helper, "")
	}
	assert.Zero(t, r.await("job", fleet.Completed).Attempts)
}

func TestAWorkerThatHasLeakedAThreadIsRestarted(t *testing.T) {
	r := newRig(t)
	r.add("stuck", "--timeout", "1s")
	worker := r.Start("heartbeat-writer", "--agents", "a", "--restart-hung", "--", "python3", r.script(`
print("started")
lubdub._worker.DELIVERY_GRACE = 0.1
async def handle(claim):
    await asyncio.to_thread(time.sleep, 3600)
lubdub.work("a", handle, drain=0.1, concurrency=2)`))
	programtest.Until(t, "a restart", func() bool { return strings.Count(worker.Stdout(), "started") == 2 })
	assert.Contains(t, worker.Stderr(), "its work on stuck could not be cancelled")
	assert.Contains(t, r.await("stuck", fleet.Failed).ErrorMessage, "timeout")
}

func TestWithNoSidecarATurnRenewsItsClaimAndAKeyIsMasked(t *testing.T) {
	r := newRig(t)
	r.add("job")
	worker := r.throughAMonitor(`
os.environ["VENDOR_KEY"] = "0123456789" + "abcdefghij"
def handle(claim):
    with lubdub.turn("a") as turn:
        with turn.tool("look", "private"):
            pass
        with turn.tool("build", "private"):
            while not os.path.exists("go"):
                time.sleep(0.05)
    raise ValueError("refused: " + os.environ["VENDOR_KEY"])
lubdub.work("a", handle)`)
	programtest.Until(t, "the turn's first step to be the claim's", func() bool {
		shown := r.OK("lubdub", "task", "show", "job") + r.Run("lubdub", "status").Stdout
		require.NotContains(t, shown, "private")
		return strings.Contains(shown, "at step 1")
	})
	r.Write("go", "")
	assert.Equal(t, "ValueError: refused: [VENDOR_KEY]", r.await("job", fleet.Failed).ErrorMessage)
	assert.NotContains(t, worker.Stderr(), "0123456789abcdefghij")
}
