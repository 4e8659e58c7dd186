package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/mod/sumdb/note"
	"golang.org/x/mod/sumdb/tlog"
)

const tileHeight = 8

// A publicLog reads a gateway's public routes, and believes only what its key signed.
type publicLog struct {
	url string
	key note.Verifier
}

func (l publicLog) get(path string) ([]byte, error) {
	response, err := http.Get(l.url + path)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("GET %s: %s", path, response.Status)
	}
	return io.ReadAll(response.Body)
}

// open checks a checkpoint. tlog.ParseTree would take only Go's own origin.
func (l publicLog) open(checkpoint []byte) (tlog.Tree, error) {
	signed, err := note.Open(checkpoint, note.VerifierList(l.key))
	if err != nil {
		return tlog.Tree{}, err
	}
	lines := strings.Split(signed.Text, "\n")
	if len(lines) < 4 || lines[0] != l.key.Name() {
		return tlog.Tree{}, errors.New("not a checkpoint of this log")
	}
	size, sizeErr := strconv.ParseInt(lines[1], 10, 64)
	root, rootErr := tlog.ParseHash(lines[2])
	return tlog.Tree{N: size, Hash: root}, errors.Join(sizeErr, rootErr)
}

func (l publicLog) latest() (tlog.Tree, error) {
	checkpoint, err := l.get("/log/checkpoint")
	if err != nil {
		return tlog.Tree{}, err
	}
	return l.open(checkpoint)
}

// getTile turns Go's path into C2SP's, which has no height and says "entries" for "data".
func (l publicLog) getTile(tile tlog.Tile) ([]byte, error) {
	path := strings.TrimPrefix(tile.Path(), fmt.Sprintf("tile/%d/", tileHeight))
	return l.get("/log/tile/" + strings.Replace(path, "data/", "entries/", 1))
}

// Height, ReadTiles and SaveTiles make a publicLog a tlog.TileReader.
func (publicLog) Height() int { return tileHeight }

func (l publicLog) ReadTiles(tiles []tlog.Tile) ([][]byte, error) {
	contents := make([][]byte, len(tiles))
	for i, tile := range tiles {
		var err error
		if contents[i], err = l.getTile(tile); err != nil {
			return nil, err
		}
	}
	return contents, nil
}

func (publicLog) SaveTiles([]tlog.Tile, [][]byte) {}

// bundle gives the entries of a tree from `first`, a multiple of 256, to the end of their bundle.
func (l publicLog) bundle(tree tlog.Tree, first int64) ([][]byte, error) {
	width := int(min(tree.N-first, 1<<tileHeight))
	data, err := l.getTile(tlog.Tile{H: tileHeight, L: -1, N: first >> tileHeight, W: width})
	if err != nil {
		return nil, err
	}
	var entries [][]byte
	for len(data) >= 2 {
		end := 2 + int(binary.BigEndian.Uint16(data))
		if end > len(data) {
			break
		}
		entries, data = append(entries, data[2:end]), data[end:]
	}
	if len(data) > 0 || len(entries) != width {
		return nil, fmt.Errorf("the bundle at %d does not hold %d entries", first, width)
	}
	return entries, nil
}
