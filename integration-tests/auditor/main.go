// The auditor checks a Tollbox log from its public routes, with Go's sumdb packages and none of
// the product's code.
//
//	auditor URL KEY receipt PROOF_HASH   prints the entry, once it is proved to be in the log
//	auditor URL KEY extends CHECKPOINT   proves that the log has only grown since that checkpoint
//	auditor URL KEY entries              checks every entry of every bundle against the root
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

func main() {
	report, err := run(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
		os.Exit(1)
	}
	fmt.Print(report)
}

func run(args []string) (string, error) {
	if len(args) < 3 {
		return "", errors.New("give a URL, the log's key and a command")
	}
	key, err := note.NewVerifier(args[1])
	if err != nil {
		return "", err
	}
	log := publicLog{url: args[0], key: key}
	switch command := args[2]; {
	case command == "receipt" && len(args) == 4:
		return checkReceipt(log, args[3])
	case command == "extends" && len(args) == 4:
		return checkGrowth(log, []byte(args[3]))
	case command == "entries":
		return checkEntries(log)
	}
	return "", errors.New("the commands are: receipt PROOF_HASH, extends CHECKPOINT, entries")
}

func getJSON(log publicLog, path string, into any) error {
	body, err := log.get(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(body, into)
}

// parseProof splits a C2SP tlog-proof.
func parseProof(text string) (index int64, path tlog.RecordProof, checkpoint string, err error) {
	head, checkpoint, _ := strings.Cut(text, "\n\n")
	lines := strings.Split(head, "\n")
	if len(lines) < 2 || lines[0] != "c2sp.org/tlog-proof@v1" {
		return 0, nil, "", errors.New("not a tlog-proof")
	}
	index, err = strconv.ParseInt(strings.TrimPrefix(lines[1], "index "), 10, 64)
	for _, line := range lines[2:] {
		hash, hashErr := tlog.ParseHash(line)
		path, err = append(path, hash), errors.Join(err, hashErr)
	}
	return index, path, checkpoint, err
}

// checkReceipt checks the served proof, and that the tiles give the same one.
func checkReceipt(log publicLog, proofHash string) (string, error) {
	var served struct{ Receipt, TlogProof string }
	if err := getJSON(log, "/proofs/"+proofHash, &served); err != nil {
		return "", err
	}
	leaf := tlog.RecordHash([]byte(served.Receipt))
	if fmt.Sprintf("0x%x", leaf[:]) != proofHash {
		return "", errors.New("the entry has another hash")
	}
	index, path, checkpoint, err := parseProof(served.TlogProof)
	if err != nil {
		return "", err
	}
	tree, err := log.open([]byte(checkpoint))
	if err != nil {
		return "", err
	}
	if err := tlog.CheckRecord(path, tree.N, tree.Hash, index, leaf); err != nil {
		return "", err
	}
	fromTiles, err := tlog.ProveRecord(tree.N, index, tlog.TileHashReader(tree, log))
	if err == nil && !slices.Equal(path, fromTiles) {
		err = errors.New("the tiles give another proof")
	}
	return served.Receipt, err
}

// checkGrowth checks both the served consistency proof and one made from the tiles.
func checkGrowth(log publicLog, checkpoint []byte) (string, error) {
	old, oldErr := log.open(checkpoint)
	tree, err := log.latest()
	if err := errors.Join(oldErr, err); err != nil {
		return "", err
	}
	var served struct{ Hashes tlog.TreeProof }
	servedErr := getJSON(log, fmt.Sprintf("/log/consistency?from=%d&to=%d", old.N, tree.N), &served)
	fromTiles, err := tlog.ProveTree(tree.N, old.N, tlog.TileHashReader(tree, log))
	if err := errors.Join(servedErr, err); err != nil {
		return "", err
	}
	return fmt.Sprintf("%d entries extend %d\n", tree.N, old.N), errors.Join(
		tlog.CheckTree(served.Hashes, tree.N, tree.Hash, old.N, old.Hash),
		tlog.CheckTree(fromTiles, tree.N, tree.Hash, old.N, old.Hash))
}

func checkEntries(log publicLog) (string, error) {
	tree, err := log.latest()
	if err != nil {
		return "", err
	}
	// It checks each tile that it reads against the tree's root.
	reader := tlog.TileHashReader(tree, log)
	for first := int64(0); first < tree.N; first += 1 << tileHeight {
		entries, err := log.bundle(tree, first)
		if err != nil {
			return "", err
		}
		indexes := make([]int64, len(entries))
		for i := range entries {
			indexes[i] = tlog.StoredHashIndex(0, first+int64(i))
		}
		hashes, err := reader.ReadHashes(indexes)
		if err != nil {
			return "", err
		}
		for i, entry := range entries {
			if tlog.RecordHash(entry) != hashes[i] {
				return "", fmt.Errorf("entry %d is not the one in the tree", first+int64(i))
			}
		}
	}
	return fmt.Sprintf("%d entries\n", tree.N), nil
}
